//! The registry's entries on the debugger's list, and the safe order for replacing them.

use std::ops::{Index, IndexMut};

use jitscope_debug_object::schedule::{Origin, Schedule};
use jitscope_debug_object::{Elf, Region, packing};

use super::debugger::{Debugger, Waiting};
use super::ids::EntryId;
use super::member::{self, Member};
use super::slots::Slots;
use crate::Address;
use crate::list::{EMPTY_FILE, List, Listing};

/// A file that is ready for the list. An image that is listed as it came has no members.
pub(super) type Packed = packing::Packed<Member>;

pub(super) struct Entry {
    listing: Listing,
    /// In order of address.
    pub(super) members: Vec<Member>,
}

impl Entry {
    pub(super) fn file(&self) -> &Elf {
        self.listing.file()
    }

    /// The regions that are registered, without the gaps that the file's sections span.
    pub(super) fn claimed(&self) -> impl Iterator<Item = &Region> {
        let of_image = if self.members.is_empty() { self.file().regions() } else { &[] };
        let members = self.members.iter().filter(|member| !member.has_left());
        members.flat_map(|member| member.object.regions()).chain(of_image)
    }

    pub(super) fn may_have_breakpoint(&self, debugger: &Debugger) -> bool {
        let is_image = self.members.is_empty();
        is_image || self.members.iter().any(|member| member.may_have_breakpoint(debugger))
    }

    /// Whether the debugger waits for a frame in a member that is still registered.
    pub(super) fn is_awaited(&self, debugger: &Debugger) -> Waiting {
        let staying = || self.members.iter().filter(|member| !member.has_left());
        if staying().next().is_none() {
            return Waiting::No;
        }
        debugger.waits_for_frame(|address| {
            covers(self.file(), address) && staying().any(|member| member.can_return_to(address))
        })
    }
}

/// An entry that is about to leave the list.
pub(super) struct Outgoing(Listing);

impl Outgoing {
    pub(super) fn file(&self) -> &Elf {
        self.0.file()
    }
}

pub(super) struct Entries {
    pub(super) list: List,
    pub(super) schedule: Schedule<EntryId>,
    entries: Slots<Entry>,
    bytes: usize,
}

impl Entries {
    pub(super) const fn new() -> Self {
        Self { list: List::new(), schedule: Schedule::new(), entries: Slots::new(), bytes: 0 }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Puts a file on the list.
    pub(super) fn add(&mut self, Packed { file, members }: Packed, origin: Origin) -> EntryId {
        self.bytes += file.bytes().len();
        let weight = member::weight(&members);
        let entry = Entry { listing: self.list.add(file), members };
        let id = EntryId(self.entries.insert(entry));
        self.schedule.insert(id, weight, origin);
        id
    }

    /// Takes an entry's members. Its file stays on the list until given to [`Self::replace`].
    pub(super) fn take(&mut self, id: EntryId) -> (Outgoing, Vec<Member>) {
        self.schedule.remove(id);
        let entry = self.entries.remove(id.0);
        self.bytes -= entry.file().bytes().len();
        (Outgoing(entry.listing), entry.members)
    }

    /// Makes gdb look again at its breakpoints and watchpoints, which it does only when an entry
    /// arrives. Otherwise it would use freed symbols, and miss new code at the address of old.
    pub(super) fn refresh_breakpoints(&mut self) {
        let listing = self.list.add(EMPTY_FILE.clone());
        self.list.remove(listing);
    }

    /// Swaps `old` files for `new` ones, such that other threads' breakpoints and backtraces work
    /// at every step.
    ///
    /// New files go on first, so nothing is ever undescribed. Where one starts at the same address
    /// as an old one, a [stand-in](Elf::stand_in) takes its place until the old ones have gone. A
    /// debugger looks only at the nearest section that starts before an address, so files come in
    /// from the top down and leave from the bottom up.
    pub(super) fn replace(
        &mut self,
        mut old: Vec<Outgoing>,
        mut new: Vec<Packed>,
        origin: Origin,
        is_taken: impl Fn(Address) -> bool,
    ) -> Vec<EntryId> {
        old.sort_by_key(|old| starts(old.file()).next());
        new.sort_by_key(|new| starts(&new.file).next());
        let mut old_starts: Vec<_> = old.iter().flat_map(|old| starts(old.file())).collect();
        old_starts.sort_unstable();

        let (mut added, mut waiting) = (Vec::new(), Vec::new());
        for new in new.into_iter().rev() {
            if starts(&new.file).any(|start| old_starts.binary_search(&start).is_ok()) {
                waiting.push((self.list.add(new.file.stand_in(&is_taken)), new));
            } else {
                added.push(self.add(new, origin));
            }
        }
        for Outgoing(listing) in old {
            self.list.remove(listing);
        }
        for (stand_in, new) in waiting {
            added.push(self.add(new, origin));
            self.list.remove(stand_in);
        }
        added
    }
}

impl Index<EntryId> for Entries {
    type Output = Entry;

    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id.0]
    }
}

impl IndexMut<EntryId> for Entries {
    fn index_mut(&mut self, id: EntryId) -> &mut Entry {
        &mut self.entries[id.0]
    }
}

fn starts(file: &Elf) -> impl Iterator<Item = Address> {
    file.regions().iter().map(|region| region.range.start)
}

/// Whether a section of `file` covers `address`, if only as a gap between members.
pub(super) fn covers(file: &Elf, address: Address) -> bool {
    let after = file.regions().partition_point(|region| region.range.start <= address);
    file.regions()[..after].last().is_some_and(|region| address < region.range.end)
}
