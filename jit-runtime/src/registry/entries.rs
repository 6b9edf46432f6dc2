//! The registry's entries on the debugger's list, and the safe order for replacing them.

use std::borrow::{Borrow, BorrowMut};
use std::cell::OnceCell;
use std::collections::BTreeSet;

use jitscope_debug_object::claims::Claims;
use jitscope_debug_object::tiers::{self, Budget, LIMITS};
use jitscope_debug_object::{Elf, Region, Symbolizer, packing};
use slab::Slab;

use super::breakpoints::{Fingerprint, Memory};
use super::member_id::MemberId;
use crate::descriptor::{List, Listing};
use crate::{Address, DebugObject};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryId(usize);

/// One registered debug object.
pub(super) struct Member {
    pub(super) id: MemberId,
    pub(super) object: DebugObject,
    /// Its code before any debugger knew it, if one was attached at the time.
    pub(super) untouched: Option<Fingerprint>,
}

impl Member {
    fn may_have_breakpoint(&self, memory: &Memory) -> bool {
        self.untouched.is_none_or(|before| before != memory.fingerprint(self.object.regions()))
    }

    pub(super) fn weight(&self) -> usize {
        tiers::weight(&self.object)
    }
}

impl Borrow<DebugObject> for Member {
    fn borrow(&self) -> &DebugObject {
        &self.object
    }
}

impl BorrowMut<DebugObject> for Member {
    fn borrow_mut(&mut self) -> &mut DebugObject {
        &mut self.object
    }
}

/// A file that is ready for the list. An image that is listed as it came has no members.
pub(super) type Packed = packing::Packed<Member>;

pub(super) struct Entry {
    listing: Listing,
    /// In order of address.
    pub(super) members: Vec<Member>,
    weight: usize,
    symbolizer: OnceCell<Symbolizer>,
}

impl Entry {
    pub(super) fn file(&self) -> &Elf {
        self.listing.file()
    }

    pub(super) fn symbolizer(&self) -> &Symbolizer {
        self.symbolizer.get_or_init(|| Symbolizer::new(self.file()))
    }

    /// The regions that were registered, without the gaps that the file's sections span.
    pub(super) fn claimed(&self) -> impl Iterator<Item = &Region> {
        let of_image = if self.members.is_empty() { self.file().regions() } else { &[] };
        self.members.iter().flat_map(|member| member.object.regions()).chain(of_image)
    }

    /// Whether a section covers `address`, if only as a gap between members.
    pub(super) fn covers(&self, address: Address) -> bool {
        let regions = self.file().regions();
        let after = regions.partition_point(|region| region.range.start <= address);
        regions[..after].last().is_some_and(|region| address < region.range.end)
    }

    pub(super) fn may_have_breakpoint(&self, memory: &Memory) -> bool {
        let is_image = self.members.is_empty();
        is_image || self.members.iter().any(|member| member.may_have_breakpoint(memory))
    }

    /// Images and heavy entries are in no tier, and are never merged.
    fn tier(&self) -> Option<usize> {
        LIMITS.iter().position(|&limit| (1..limit).contains(&self.weight))
    }
}

/// An entry that is about to leave the list.
pub(super) struct Outgoing(Listing);

struct Tier {
    entries: BTreeSet<EntryId>,
    weight: usize,
}

pub(super) struct Entries {
    pub(super) list: List,
    entries: Slab<Entry>,
    tiers: [Tier; LIMITS.len()],
    bytes: usize,
}

impl Entries {
    pub(super) const fn new() -> Self {
        let tiers = [const { Tier { entries: BTreeSet::new(), weight: 0 } }; LIMITS.len()];
        Self { list: List::new(), entries: Slab::new(), tiers, bytes: 0 }
    }

    pub(super) fn get(&self, id: EntryId) -> &Entry {
        &self.entries[id.0]
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Puts a file on the list.
    pub(super) fn add(&mut self, Packed { file, members }: Packed) -> EntryId {
        self.bytes += file.bytes().len();
        let weight = members.iter().map(Member::weight).sum();
        let entry =
            Entry { listing: self.list.add(file), members, weight, symbolizer: OnceCell::new() };
        let id = EntryId(self.entries.vacant_key());
        if let Some(tier) = entry.tier() {
            self.tiers[tier].entries.insert(id);
            self.tiers[tier].weight += weight;
        }
        self.entries.insert(entry);
        id
    }

    /// Takes an entry's members. Its file stays on the list until given to [`Self::replace`].
    pub(super) fn take(&mut self, id: EntryId) -> (Outgoing, Vec<Member>) {
        self.exempt_from_merging(id);
        let entry = self.entries.remove(id.0);
        self.bytes -= entry.file().bytes().len();
        (Outgoing(entry.listing), entry.members)
    }

    pub(super) fn exempt_from_merging(&mut self, id: EntryId) {
        let entry = &self.entries[id.0];
        if let Some(tier) = entry.tier()
            && self.tiers[tier].entries.remove(&id)
        {
            self.tiers[tier].weight -= entry.weight;
        }
    }

    /// Makes gdb look again at where its breakpoints belong, which it does only when an entry
    /// arrives. Otherwise it would miss new code at the address of old.
    pub(super) fn refresh_breakpoints(&mut self) {
        if let Ok(empty) = Elf::pack(&mut Vec::<Member>::new(), |_| false) {
            let listing = self.list.add(empty);
            self.list.remove(listing);
        }
    }

    /// The entries of the highest tier that is full, and of those below it, if `budget` allows.
    pub(super) fn due_for_merging(&self, budget: &mut Budget) -> Option<Vec<EntryId>> {
        (0..LIMITS.len()).rev().find_map(|top| {
            let tiers = &self.tiers[..=top];
            let weight = tiers.iter().map(|tier| tier.weight).sum();
            (weight >= LIMITS[top] && budget.try_spend(weight))
                .then(|| tiers.iter().flat_map(|tier| &tier.entries).copied().collect())
        })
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
        claims: &Claims<MemberId>,
    ) -> Vec<EntryId> {
        let old_regions = old.iter().flat_map(|old| old.0.file().regions());
        let old_starts: BTreeSet<_> = old_regions.map(|region| region.range.start).collect();
        old.sort_by_key(|old| start(old.0.file().regions()));
        new.sort_by_key(|new| start(new.file.regions()));

        let (mut added, mut waiting) = (Vec::new(), Vec::new());
        for new in new.into_iter().rev() {
            if new.file.regions().iter().any(|region| old_starts.contains(&region.range.start)) {
                let is_taken = |start| claims.starts_at(start) || old_starts.contains(&start);
                waiting.push((self.list.add(new.file.stand_in(is_taken)), new));
            } else {
                added.push(self.add(new));
            }
        }
        for Outgoing(listing) in old {
            self.list.remove(listing);
        }
        for (stand_in, new) in waiting {
            added.push(self.add(new));
            self.list.remove(stand_in);
        }
        added
    }
}

fn start(regions: &[Region]) -> Option<Address> {
    regions.first().map(|region| region.range.start)
}
