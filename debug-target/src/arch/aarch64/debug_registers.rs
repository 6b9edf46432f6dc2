//! Hardware breakpoints and watchpoints.
//!
//! Each thread has two banks of 2 to 16 registers, one for each kind. A watchpoint covers any run of
//! bytes in an aligned doubleword, so a longer range takes several. Both kinds trap before the
//! instruction, and again each time that the thread is restarted there.

use std::io;

use once_cell::sync::OnceCell;

use crate::breakpoint::{Trigger, Watch};
use crate::ids::{Address, Tid};
use crate::signal::SignalInfo;
use crate::sys::ptrace;

const MOST_SLOTS: usize = 16;
const BREAKPOINTS: usize = 0;
const WATCHPOINTS: usize = 1;
/// `NT_ARM_HW_BREAK` and `NT_ARM_HW_WATCH`: a word of information, then an address and a control
/// word for each register.
const NOTES: [usize; 2] = [0x402, 0x403];
/// Enabled, for user space.
const ENABLED: u64 = 0b101;

/// How many registers each bank has.
static COUNTS: OnceCell<[usize; 2]> = OnceCell::new();

/// Only a stopped thread can be asked how many registers there are, so the first one is.
pub(super) fn learn_counts(tid: Tid) {
    let count = |note| {
        let mut information = [0; 8];
        ptrace::read_registers(tid, note, &mut information)?;
        io::Result::Ok(MOST_SLOTS.min(information[0].into()))
    };
    let _ = COUNTS.get_or_try_init(|| io::Result::Ok([count(NOTES[0])?, count(NOTES[1])?]));
}

fn counts() -> [usize; 2] {
    COUNTS.get().copied().unwrap_or_default()
}

pub(super) fn watchpoint_count() -> usize {
    counts()[WATCHPOINTS]
}

/// What the two banks hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slots([[Option<Watch>; MOST_SLOTS]; 2]);

impl Slots {
    /// `None` if the watches do not fit, or lie outside user space.
    pub(crate) fn covering(watches: &[Watch]) -> Option<Self> {
        Self::covering_with(counts(), watches)
    }

    fn covering_with(counts: [usize; 2], watches: &[Watch]) -> Option<Self> {
        let mut slots = Self::default();
        for watch in watches {
            let (bank, length) = match watch.trigger {
                Trigger::Execute if watch.address.0 % 4 != 0 => return None,
                Trigger::Execute => (BREAKPOINTS, 1),
                _ => (WATCHPOINTS, watch.length),
            };
            let bank = &mut slots.0[bank][..counts[bank]];
            let mut start = watch.address.0;
            let end = start.checked_add(length).filter(|&end| length > 0 && end <= 1 << 52)?;
            while start < end {
                let length = end.min((start | 7) + 1) - start;
                let piece = Some(Watch { address: Address(start), length, ..*watch });
                *bank.iter_mut().find(|slot| slot.is_none() || **slot == piece)? = piece;
                start += length;
            }
        }
        Some(slots)
    }

    pub(crate) fn contains(&self, piece: Watch) -> bool {
        self.0.as_flattened().contains(&Some(piece))
    }

    /// What lets a thread execute the instruction at `address`, where a breakpoint has fired.
    pub(crate) fn passing(mut self, address: Address) -> Self {
        for slot in &mut self.0[BREAKPOINTS] {
            slot.take_if(|piece| piece.address == address);
        }
        self
    }

    pub(crate) fn write(&self, tid: Tid) -> io::Result<()> {
        for ((bank, note), count) in self.0.iter().zip(NOTES).zip(counts()) {
            let registers = bank[..count].iter().flat_map(|slot| slot.map_or([0, 0], encode));
            let words = [0].into_iter().chain(registers);
            ptrace::write_registers(tid, note, &Vec::from_iter(words.flat_map(u64::to_le_bytes)))?;
        }
        Ok(())
    }

    /// The slot that raised a SIGTRAP, in a thread that these were written to.
    pub(crate) fn fired(&self, _: Tid, trap: &SignalInfo) -> Option<Watch> {
        (trap.code() == libc::TRAP_HWBKPT).then(|| self.nearest(trap.address()))?
    }

    /// The CPU may name any byte of a wide access, and not one that is watched. It keeps the tag
    /// that the program's pointer had in its top byte.
    fn nearest(&self, tagged: u64) -> Option<Watch> {
        let address = tagged & (u64::MAX >> 8);
        let distance = |piece: &&Watch| {
            address.abs_diff(address.clamp(piece.address.0, piece.address.0 + piece.length - 1))
        };
        let [breakpoints, watchpoints] = self.0.each_ref().map(|bank| bank.iter().flatten());
        breakpoints.filter(|it| distance(it) == 0).chain(watchpoints).min_by_key(distance).copied()
    }
}

/// A register's address and its control word, in which a bit stands for each byte.
fn encode(piece: Watch) -> [u64; 2] {
    let (accesses, length) = match piece.trigger {
        Trigger::Execute => return [piece.address.0, 0b1111 << 5 | ENABLED],
        Trigger::Read => (0b01, piece.length),
        Trigger::Write => (0b10, piece.length),
        Trigger::Access => (0b11, piece.length),
    };
    let bytes = ((1 << length) - 1) << (piece.address.0 % 8);
    [piece.address.0 & !7, bytes << 5 | accesses << 3 | ENABLED]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(address: u64, length: u64) -> Watch {
        Watch { trigger: Trigger::Write, address: Address(address), length }
    }

    fn execute(address: u64) -> Watch {
        Watch { trigger: Trigger::Execute, address: Address(address), length: 1 }
    }

    #[test]
    fn a_range_is_cut_at_doublewords() {
        let slots = Slots::covering_with([2, 4], &[write(0x1003, 15)]).unwrap();
        let registers: Vec<_> = slots.0[WATCHPOINTS].into_iter().flatten().map(encode).collect();
        assert_eq!(registers, [[0x1000, 0x1f15], [0x1008, 0x1ff5], [0x1010, 0x75]]);
    }

    #[test]
    fn each_kind_has_its_own_bank() {
        let fits = |watches: &[Watch]| Slots::covering_with([2, 2], watches).is_some();
        assert!(fits(&[write(0x1000, 16), write(0x1008, 8), execute(0x2000), execute(0x2004)]));
        assert!(!fits(&[write(0x1001, 16)]));
        assert!(!fits(&[execute(0x2000), execute(0x2004), execute(0x2008)]));
        assert!(!fits(&[execute(0x2001)]));
        assert!(!fits(&[write(u64::MAX - 8, 8)]));
    }

    #[test]
    fn a_wide_access_is_put_down_to_the_nearest_watchpoint() {
        let watches = [write(0x1008, 4), write(0x1040, 8), execute(0x1004)];
        let slots = Slots::covering_with([2, 2], &watches).unwrap();
        assert_eq!([0x1000, 0x1038, 0x1004].map(|at| slots.nearest(at).unwrap()), watches);
        assert_eq!(slots.nearest(0x2a << 56 | 0x1008), Some(watches[0]));
    }
}
