//! Hardware breakpoints and watchpoints.
//!
//! Each thread has four address registers. One covers 1, 2, 4 or 8 aligned bytes, so a longer or
//! unaligned range takes several. DR7 says what each watches for, and DR6 which ones fired.

use std::io;
use std::mem::offset_of;

use crate::breakpoint::{Trigger, Watch};
use crate::ids::{Address, Tid};
use crate::signal::SignalInfo;
use crate::sys::ptrace;

pub(super) const SLOT_COUNT: usize = 4;
const STATUS: usize = 6;
const CONTROL: usize = 7;

/// What the address registers hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slots([Option<Watch>; SLOT_COUNT]);

impl Slots {
    /// `None` if the watches do not fit, or lie outside user space.
    pub(crate) fn covering(watches: &[Watch]) -> Option<Self> {
        let mut slots = Self::default();
        for watch in watches {
            let length = if watch.trigger == Trigger::Execute { 1 } else { watch.length };
            let mut start = watch.address.0;
            let end = start.checked_add(length).filter(|&end| length > 0 && end < 1 << 56)?;
            while start < end {
                let fits = |&size: &u64| start % size == 0 && size <= end - start;
                let length = [8, 4, 2, 1].into_iter().find(fits)?;
                let piece = Some(Watch { address: Address(start), length, ..*watch });
                *slots.0.iter_mut().find(|slot| slot.is_none() || **slot == piece)? = piece;
                start += length;
            }
        }
        Some(slots)
    }

    pub(crate) fn contains(&self, piece: Watch) -> bool {
        self.0.contains(&Some(piece))
    }

    /// What lets a thread execute the instruction at an address where a breakpoint has fired. The
    /// kernel sees to that, by setting the resume flag.
    pub(crate) fn passing(self, _: Address) -> Self {
        self
    }

    pub(crate) fn write(&self, tid: Tid) -> io::Result<()> {
        // The kernel checks a new address against the old length, so all are disabled first.
        ptrace::write_user_word(tid, offset(CONTROL), 0)?;
        let mut control = 0;
        for (index, piece) in self.0.iter().flatten().enumerate() {
            ptrace::write_user_word(tid, offset(index), piece.address.0)?;
            let trigger = match piece.trigger {
                Trigger::Execute => 0b00,
                Trigger::Write => 0b01,
                Trigger::Read | Trigger::Access => 0b11,
            };
            let length = if piece.length == 8 { 0b10 } else { piece.length - 1 };
            control |= 1 << (2 * index) | (trigger | length << 2) << (16 + 4 * index);
        }
        ptrace::write_user_word(tid, offset(CONTROL), control)
    }

    /// The slot that raised a SIGTRAP, in a thread that these were written to.
    pub(crate) fn fired(&self, tid: Tid, trap: &SignalInfo) -> Option<Watch> {
        self.0[0].filter(|_| matches!(trap.code(), libc::TRAP_TRACE | libc::TRAP_HWBKPT))?;
        let status = ptrace::read_user_word(tid, offset(STATUS)).ok()?;
        let fired = (0..SLOT_COUNT).filter(|index| status >> index & 1 == 1);
        // A breakpoint fires again if it is passed over here. An access does not.
        fired
            .filter_map(|index| self.0[index])
            .min_by_key(|piece| piece.trigger == Trigger::Execute)
    }
}

fn offset(register: usize) -> usize {
    offset_of!(libc::user, u_debugreg) + 8 * register
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(address: u64, length: u64) -> Watch {
        Watch { trigger: Trigger::Write, address: Address(address), length }
    }

    #[test]
    fn an_unaligned_range_is_cut_into_aligned_pieces() {
        let pieces = [write(0x1003, 1), write(0x1004, 4), write(0x1008, 8), write(0x1010, 2)];
        assert_eq!(Slots::covering(&[write(0x1003, 15)]), Some(Slots(pieces.map(Some))));
    }

    #[test]
    fn equal_pieces_share_a_slot_and_a_fifth_is_refused() {
        assert!(Slots::covering(&[write(0x1000, 32), write(0x1008, 8)]).is_some());
        assert!(Slots::covering(&[write(0x1000, 32), write(0x2000, 1)]).is_none());
        assert!(Slots::covering(&[write(0x1000, 1 << 40)]).is_none());
        assert!(Slots::covering(&[write(u64::MAX - 8, 8)]).is_none());
    }
}
