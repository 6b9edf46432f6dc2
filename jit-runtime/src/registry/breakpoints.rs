//! Noticing a debugger's breakpoints, because replacing the entry under one can go wrong.
//!
//! lldb ties the temporary breakpoints of `next` and `finish` to the entry that they are in, and
//! lets the thread run away if that entry leaves the list. gdb goes on using a breakpoint's place
//! and condition after their entry has left, until some other entry arrives.
//!
//! Nothing tells a process where its breakpoints are, but it can see them: a debugger overwrites the
//! start of an instruction. Only those places are compared, so that code which an engine patches
//! does not look touched. None of this costs anything unless a debugger is attached.

use jitscope_debug_object::Region;

use crate::Address;
use crate::arch::{Instruction, is_breakpoint};
use crate::descriptor::List;
use crate::system::OwnMemory;

const STEP: u64 = size_of::<Instruction>() as u64;

/// A digest of where some code has breakpoint instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    /// Of code that has none.
    pub(super) const CLEAN: Self = Self(0);
}

/// This process's memory, while a debugger may write to it.
pub(super) struct Memory(OwnMemory);

impl Memory {
    pub(super) fn if_debugged(list: &List) -> Option<Self> {
        list.is_watched().then(|| Self(OwnMemory::open()))
    }

    pub(super) fn fingerprint(&self, regions: &[Region]) -> Fingerprint {
        let (mut digest, mut buffer) = (0_u64, [0; 16 * 1024]);
        for region in regions.iter().filter(|region| region.kind.is_code()) {
            let (mut address, end) = (region.range.start.0 / STEP * STEP, region.range.end.0);
            while address < end {
                let wanted = (end - address).min(buffer.len() as u64) as usize;
                let count @ 1.. = self.0.read(Address(address), &mut buffer[..wanted]) else {
                    break;
                };
                let code = buffer[..count].as_chunks().0;
                // With no early exit, this is done a vector at a time.
                if code.iter().fold(false, |any, it| any | is_breakpoint(it)) {
                    let places = code.iter().zip((address..).step_by(STEP as usize));
                    let found = places.filter(|(it, _)| is_breakpoint(it));
                    digest = found.fold(digest, |digest, (_, place)| digest.wrapping_add(place));
                }
                address += count as u64;
            }
        }
        Fingerprint(digest)
    }
}
