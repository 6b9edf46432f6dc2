//! The values that gdb's watchpoints had when it last looked.
//!
//! gdb reads a watched value afresh whenever it loads an entry. If that came between a write and its
//! report, gdb would see no change and not stop. So at a synthetic stop it reads the old value.

use std::ops::Range;

use crate::arch;
use crate::sys;
use crate::wire::Tid;

const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy, Default)]
struct Slot {
    address: u64,
    /// The aligned word that holds it.
    bytes: [u8; WORD],
}

/// x86's four address registers, and its control register.
#[derive(Default)]
pub(crate) struct Watched {
    slots: [Slot; 4],
    control: u64,
}

impl Watched {
    /// gdb is writing to the user area of a thread.
    pub(crate) fn register_written(&mut self, tid: Tid, offset: usize, value: u64) {
        match arch::DEBUG_REGISTERS.and_then(|first| offset.checked_sub(first)).map(|it| it / WORD)
        {
            Some(number @ ..4) => {
                let known = self.slots.iter().find(|slot| slot.address == value).copied();
                self.slots[number] = known.unwrap_or_else(|| {
                    let word = sys::request(sys::PEEKTEXT, tid, value as usize & !(WORD - 1), 0);
                    Slot { address: value, bytes: word.unwrap_or(0).to_ne_bytes() }
                });
            }
            Some(7) => self.control = value,
            _ => {}
        }
    }

    pub(crate) fn uses_registers(&self) -> bool {
        self.control != 0
    }

    /// gdb has read `bytes` at `address`.
    pub(crate) fn remember(&mut self, address: u64, bytes: &[u8]) {
        for slot in &mut self.slots {
            let start = slot.address & !(WORD as u64 - 1);
            for at in overlap(start..start.saturating_add(WORD as u64), address, bytes) {
                slot.bytes[at as usize % WORD] = bytes[(at - address) as usize];
            }
        }
    }

    /// Puts the old values in `bytes`, which were read at `address`.
    pub(crate) fn recall(&self, address: u64, bytes: &mut [u8]) {
        for (number, slot) in self.slots.iter().enumerate() {
            let (enabled, setting) =
                (self.control >> (2 * number) & 3, self.control >> (16 + 4 * number));
            let is_watchpoint = enabled != 0 && setting & 3 != 0;
            let length = if is_watchpoint { [1, 2, 8, 4][setting as usize >> 2 & 3] } else { 0 };
            for at in overlap(slot.address..slot.address.saturating_add(length), address, bytes) {
                bytes[(at - address) as usize] = slot.bytes[at as usize % WORD];
            }
        }
    }
}

fn overlap(range: Range<u64>, address: u64, bytes: &[u8]) -> Range<u64> {
    range.start.max(address)..range.end.min(address.saturating_add(bytes.len() as u64))
}
