//! Noticing a debugger's breakpoints, because replacing the entry under one can go wrong.
//!
//! lldb ties the temporary breakpoints of `next` and `finish` to the entry that they are in, and
//! lets the thread run away if that entry leaves the list. gdb goes on using a breakpoint's place
//! and condition after their entry has left, until some other entry arrives.
//!
//! Nothing tells a process where its breakpoints are, but it can see them: a debugger overwrites the
//! first byte of an instruction. Only those bytes are compared, so that code which an engine patches
//! does not look touched. None of this costs anything unless a debugger is attached.

use jitscope_debug_object::Region;

use crate::Address;
use crate::arch::BREAKPOINT;
use crate::descriptor::List;
use crate::system::OwnMemory;

/// A digest of where some code has the byte of a breakpoint instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

/// This process's memory, while a debugger may write to it.
pub(super) struct Memory(OwnMemory);

impl Memory {
    pub(super) fn if_debugged(list: &List) -> Option<Self> {
        list.is_watched().then(|| Self(OwnMemory::open()))
    }

    pub(super) fn fingerprint(&self, regions: &[Region]) -> Fingerprint {
        let (mut digest, mut buffer) = (0_u64, [0; 16 * 1024]);
        for region in regions.iter().filter(|region| region.kind.is_code()) {
            let (mut address, end) = (region.range.start.0, region.range.end.0);
            while address < end {
                let wanted = (end - address).min(buffer.len() as u64) as usize;
                let count @ 1.. = self.0.read(Address(address), &mut buffer[..wanted]) else {
                    break;
                };
                if buffer[..count].contains(&BREAKPOINT) {
                    let found =
                        (address..).zip(&buffer[..count]).filter(|(_, byte)| **byte == BREAKPOINT);
                    digest =
                        found.fold(digest, |digest, (address, _)| digest.wrapping_add(address));
                }
                address += count as u64;
            }
        }
        Fingerprint(digest)
    }
}
