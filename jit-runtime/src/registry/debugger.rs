//! What an attached debugger is using, because withdrawing an entry that it points into goes wrong.
//!
//! gdb keeps pointers to an entry's symbols for a breakpoint's condition, for `finish` and for a
//! watched local, and crashes if they are freed. lldb ties the temporary breakpoints of `next` and
//! `finish` to an entry, and lets the thread run away if that leaves the list.
//!
//! Nothing tells a process of these, but it can see them. A breakpoint overwrites the start of an
//! instruction, and a debugger that waits for a frame has put one where the frame returns to. None
//! of this costs anything unless a debugger is attached.

use std::cell::OnceCell;

use jitscope_debug_object::Region;

use crate::Address;
use crate::arch::{Instruction, is_breakpoint};
use crate::list::List;
use crate::system::{self, OwnMemory, Stacks};

const STEP: u64 = size_of::<Instruction>() as u64;

/// A digest of where some code has breakpoint instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    /// Of code that has none.
    pub(super) const CLEAN: Self = Self(0);
}

/// Whether the debugger waits for a frame in some code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiting {
    No,
    /// A thread is running, so its stack cannot be read.
    Unknown,
    Yes,
}

/// The debugger, for the length of one request.
pub(super) struct Debugger {
    memory: OwnMemory,
    /// Below this the stack holds the request's own work, and no frame of the host's.
    stack_pointer: Address,
    stacks: OnceCell<Stacks>,
}

impl Debugger {
    pub(super) fn attached(list: &List) -> Option<Self> {
        let stack_pointer = (&raw const list).into();
        let attached =
            || Self { memory: OwnMemory::open(), stack_pointer, stacks: OnceCell::new() };
        list.is_watched().then(attached)
    }

    fn stacks(&self) -> &Stacks {
        self.stacks.get_or_init(|| system::stacks(&self.memory, self.stack_pointer))
    }

    pub(super) fn has_one_thread(&self) -> bool {
        self.stacks().is_complete && self.stacks().code_addresses.len() == 1
    }

    /// Looks for a frame that `is_inside`, and a breakpoint where it or a caller goes on.
    pub(super) fn waits_for_frame(&self, is_inside: impl Fn(Address) -> bool) -> Waiting {
        let stacks = self.stacks();
        let is_awaited = |stack: &Vec<Address>| {
            let mut outwards = stack.iter().copied().skip_while(|&address| !is_inside(address));
            outwards.any(|address| self.has_breakpoint_at(address))
        };
        if stacks.code_addresses.iter().any(is_awaited) {
            Waiting::Yes
        } else if stacks.is_complete {
            Waiting::No
        } else {
            Waiting::Unknown
        }
    }

    fn has_breakpoint_at(&self, address: Address) -> bool {
        let mut instruction = Instruction::default();
        self.memory.read(address, &mut instruction) > 0 && is_breakpoint(&instruction)
    }

    /// Only the places of breakpoints count, so that code which an engine patches looks the same.
    pub(super) fn fingerprint(&self, regions: &[Region]) -> Fingerprint {
        let (mut digest, mut buffer) = (0_u64, [0; 16 * 1024]);
        for region in regions.iter().filter(|region| region.kind.is_code()) {
            let (mut address, end) = (region.range.start.0 / STEP * STEP, region.range.end.0);
            while address < end {
                let wanted = (end - address).min(buffer.len() as u64) as usize;
                let count @ 1.. = self.memory.read(Address(address), &mut buffer[..wanted]) else {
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
