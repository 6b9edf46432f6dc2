//! Passing a catalogue's notices to the debugger, as if an engine made them.
//!
//! A debugger reads one entry at a rendezvous. So for each notice a thread is said to have stopped
//! at one, and then to have stepped off it, while its real registers are hidden behind a *mask*.
//! The debugger's read of the descriptor is answered with the notice. Nothing is written to the
//! program, so it comes to no harm however the debugger leaves.

use std::collections::{HashMap, VecDeque};

use jitscope_inspect::sources::jit;
use jitscope_inspect::sources::jit::{Action, Descriptor};

use super::catalogue::{Catalogue, Notice};
use super::entry::Entry;
use super::phantom;
use crate::arch::native::{General, NOP, PretendCall};
use crate::backend::overlay::overlay;
use crate::event::{Motion, Reason};
use crate::ids::{Address, Tid};

/// A longer read is not for a descriptor. It may be for a core file, which must get the truth.
const LONGEST_PATCHED_READ: usize = 1024;

/// A rendezvous and its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Venue {
    pub(super) rendezvous: Address,
    pub(super) descriptor: Address,
}

impl Venue {
    pub(super) const PHANTOM: Self =
        Self { rendezvous: phantom::RENDEZVOUS, descriptor: phantom::DESCRIPTOR };
}

struct Mask {
    registers: General,
    call: PretendCall,
    has_stepped: bool,
}

#[derive(Default)]
pub(super) struct Stage {
    masks: HashMap<Tid, Mask>,
    /// The threads at a rendezvous for which the debugger has yet to read a descriptor.
    expected: VecDeque<Tid>,
    /// How many threads in a row it has let leave a rendezvous without reading anything.
    unread: usize,
}

impl Stage {
    pub(super) fn registers(&mut self, tid: Tid) -> Option<&mut General> {
        self.masks.get_mut(&tid).map(|mask| &mut mask.registers)
    }

    /// The debugger is being shown a thread at a rendezvous, in truth or not.
    pub(super) fn expect_read(&mut self, tid: Tid) {
        self.expected.push_back(tid);
    }

    /// The debugger has resumed the threads for which `is_resumed` holds.
    pub(super) fn resumed(&mut self, is_resumed: impl Fn(Tid) -> bool) {
        self.unread += self.expected.iter().filter(|&&tid| is_resumed(tid)).count();
        self.expected.retain(|&tid| !is_resumed(tid));
    }

    /// Whether a thread is at a rendezvous in the debugger's eyes.
    pub(super) fn is_busy(&self) -> bool {
        !self.masks.is_empty() || !self.expected.is_empty()
    }

    /// Whether the debugger has a breakpoint on a rendezvous but reads no entries there.
    pub(super) fn is_ignored(&self) -> bool {
        self.unread > 2
    }

    /// There is something new, for which the debugger gets another chance.
    pub(super) fn try_again(&mut self) {
        self.unread = 0;
    }

    /// Puts a thread at a rendezvous, as if it had called that from where it really is.
    pub(super) fn enter(&mut self, tid: Tid, real: General, venue: Venue) -> Reason {
        let call = PretendCall::new(real);
        let is_there = real.pc() == venue.rendezvous;
        let registers = if is_there { real } else { call.at_entry(venue.rendezvous) };
        self.masks.insert(tid, Mask { registers, call, has_stepped: false });
        self.expect_read(tid);
        Reason::Breakpoint(venue.rendezvous)
    }

    /// Ends the step by which the debugger passes its breakpoint, if that is what `motion` is.
    pub(super) fn step_off(&mut self, tid: Tid, motion: &Motion) -> Option<Reason> {
        let mask = self.masks.get_mut(&tid)?;
        if *motion == Motion::Continue || std::mem::replace(&mut mask.has_stepped, true) {
            return None;
        }
        mask.registers = mask.call.inside(phantom::BEYOND);
        Some(Reason::Step)
    }

    pub(super) fn leave(&mut self, tid: Tid) {
        self.masks.remove(&tid);
    }

    /// Has `bytes`, which were read at `address`, show the masks' frames.
    pub(super) fn show_frames(&self, address: Address, bytes: &mut [u8]) {
        for mask in self.masks.values().filter(|mask| mask.registers != mask.call.caller) {
            let (place, frame) = mask.call.frame();
            overlay(bytes, address, place, &frame);
        }
    }

    /// What a descriptor that is being read is to say, if a thread is at a rendezvous. It need not
    /// be that rendezvous' own: gdb takes a library's for the program's if both export one.
    pub(super) fn next_notice(&mut self, catalogue: &mut Catalogue) -> Option<Vec<u8>> {
        self.expected.pop_front()?;
        self.unread = 0;
        let (action, relevant) = match catalogue.notices().pop_front() {
            Some(Notice::Register(entry)) => (Action::Register, entry),
            Some(Notice::Unregister(entry)) => (Action::Unregister, entry),
            None => (Action::None, Address::NULL),
        };
        Some(Descriptor { action, relevant, first: first_listed(catalogue) }.encode())
    }
}

/// A descriptor that heads the whole list, as a debugger reads it on attaching.
pub(super) fn whole_list(catalogue: &mut Catalogue) -> Vec<u8> {
    catalogue.notices().retain(|notice| matches!(notice, Notice::Unregister(_)));
    Descriptor::at_rest(first_listed(catalogue)).encode()
}

pub(super) fn reads_descriptor(address: Address, bytes: &[u8], descriptor: Address) -> bool {
    bytes.len() <= LONGEST_PATCHED_READ && descriptor.0.wrapping_sub(address.0) < bytes.len() as u64
}

/// Reads from the phantom range, up to the end of one entry, and returns how many bytes that was.
pub(super) fn read_phantom(catalogue: &Catalogue, address: Address, into: &mut [u8]) -> usize {
    let entry = catalogue.entry_before(address);
    let end = entry.map_or(phantom::ENTRIES, |(start, entry)| start + entry.extent());
    let length = into.len().min(end.0.saturating_sub(address.0) as usize);
    let bytes = &mut into[..length];
    bytes.fill(0);
    if let Some((start, entry)) = entry {
        let entries = catalogue.entries();
        let next = entries.range(start + 1..).next();
        let links = [next, entries.range(..start).next_back()];
        let [next, previous] = links.map(|link| link.map_or(Address::NULL, |(&at, _)| at));
        let (file, size) = (start + Entry::FILE_OFFSET, entry.bytes().len() as u64);
        overlay(
            bytes,
            address,
            start,
            &jit::CodeEntry { next, previous, image: file, size }.encode(),
        );
        overlay(bytes, address, file, entry.bytes());
    } else {
        overlay(bytes, address, phantom::DESCRIPTOR, &Descriptor::at_rest(Address::NULL).encode());
        overlay(bytes, address, phantom::RENDEZVOUS, &NOP.repeat(16 / NOP.len()));
    }
    length
}

fn first_listed(catalogue: &Catalogue) -> Address {
    catalogue.entries().keys().next().copied().unwrap_or(Address::NULL)
}
