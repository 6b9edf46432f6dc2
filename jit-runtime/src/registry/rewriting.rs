//! Taking members out of entries, and making room in them for new code.
//!
//! Both replace an entry, which goes wrong while a debugger has a [breakpoint](super::breakpoints)
//! in it. So a member that leaves such an entry stays described, and keeps its memory, until the
//! breakpoint has gone. Only what would otherwise cost a stop does not wait: a breakpoint in the
//! leaving code itself, which must come out before the memory is reused, and new code in its place.

use std::collections::BTreeMap;
use std::ops::Range;

use jitscope_debug_object::{Region, packing, prefetch, tiers};
use smallvec::SmallVec;

use super::breakpoints::Memory;
use super::entries::covers;
use super::ids::{EntryId, MemberId};
use super::member::{self, Member};
use super::schedule::{LEAF, Origin, QUICK};
use super::{Home, Registry, Release};
use crate::Address;
use crate::arch::PAGE_SIZE;

/// The rewriting of an entry that waits for a debugger.
#[derive(Default)]
pub(super) struct Postponed {
    /// The place of a member that had a breakpoint when last seen.
    witness: usize,
    /// One for each member that has left.
    pub(super) releases: Vec<Release>,
}

/// What the members that leave one entry in one request ask for.
#[derive(Default)]
struct Departures {
    releases: Vec<Release>,
    has_breakpoint: bool,
}

impl Registry {
    /// Makes the debugger forget listed members, and keeps the others of their entries.
    pub(super) fn withdraw(&mut self, leaving: impl IntoIterator<Item = (MemberId, Release)>) {
        let memory = Memory::if_debugged(&self.entries.list);
        let memory = memory.as_ref();
        let mut by_entry: BTreeMap<EntryId, Departures> = BTreeMap::new();
        for (id, release) in leaving {
            let Some(Home { entry, place }) = self.homes[id.0] else { continue };
            let departures = by_entry.entry(entry).or_default();
            departures.releases.push(release);
            self.symbolizers.take(id);
            if let Some(member) = self.entries[entry].members.get_mut(place) {
                member.has_left = true;
                departures.has_breakpoint |=
                    memory.is_some_and(|it| member.may_have_breakpoint(it));
                self.index.iter_mut().for_each(|index| index.remove(member.object.regions()));
            } else {
                let of_image = self.entries[entry].file().regions().to_vec();
                self.index.iter_mut().for_each(|index| index.remove(&of_image));
                self.forget(id, &of_image);
            }
        }
        for (entry, Departures { releases, has_breakpoint }) in by_entry {
            if has_breakpoint || !self.postpone(entry, memory) {
                self.rewrite(entry, None, memory);
            }
            let postponed = self.postponed.get_mut(&entry);
            postponed.map_or(&mut self.due, |it| &mut it.releases).extend(releases);
        }
        self.catch_up(memory);
    }

    /// Rewrites the entries that no debugger is using any more.
    pub(super) fn catch_up(&mut self, memory: Option<&Memory>) {
        for entry in Vec::from_iter(self.postponed.keys().copied()) {
            if !self.postpone(entry, memory) {
                self.rewrite(entry, None, memory);
            }
        }
    }

    /// Says whether a member that stays has a breakpoint, and if so has the entry wait.
    fn postpone(&mut self, entry: EntryId, memory: Option<&Memory>) -> bool {
        let Some(memory) = memory else { return false };
        let members = &self.entries[entry].members;
        let last_witness = self.postponed.get(&entry).map(|it| it.witness);
        let Some(witness) = (last_witness.into_iter().chain(0..members.len()))
            .find(|&place| !members[place].has_left && members[place].may_have_breakpoint(memory))
        else {
            return false;
        };
        self.entries.schedule.remove(entry);
        self.postponed.entry(entry).or_default().witness = witness;
        true
    }

    /// Rewrites the entries in which members that have left lie in the way of `regions`, and says
    /// whether there were any.
    pub(super) fn evict(&mut self, regions: &[Region]) -> bool {
        let before = self.postponed.len();
        for Region { range, .. } in regions.iter().filter(|_| before > 0) {
            while let Some(entry) = self.postponed_over(range) {
                self.rewrite(entry, None, Memory::if_debugged(&self.entries.list).as_ref());
            }
        }
        self.postponed.len() < before
    }

    fn postponed_over(&self, range: &Range<Address>) -> Option<EntryId> {
        let (_, id) = self.claims.overlapping(range).next()?;
        let Home { entry, place } = self.homes[id.0]?;
        self.entries[entry].members.get(place)?.has_left.then_some(entry)
    }

    /// Rewrites the entry, if any, that has a section over the gap where new code has landed.
    pub(super) fn uncover(&mut self, address: Address, memory: Option<&Memory>) {
        let page_before = Address(address.0.saturating_sub(PAGE_SIZE))..address;
        let neighbours = self.claims.overlapping(&page_before).map(|(_, id)| id);
        let neighbour = { neighbours }.find(|id| !self.arriving.contains_key(id));
        if let Some(Home { entry, .. }) = neighbour.and_then(|id| self.homes[id.0])
            && covers(self.entries[entry].file(), address)
        {
            self.rewrite(entry, Some(address), memory);
        }
    }

    /// Replaces an entry by smaller ones, without the members that have left.
    fn rewrite(&mut self, entry: EntryId, intruder: Option<Address>, memory: Option<&Memory>) {
        let had_breakpoint = memory.filter(|it| self.entries[entry].may_have_breakpoint(it));
        self.due.extend(self.postponed.remove(&entry).into_iter().flat_map(|it| it.releases));
        let (old, mut members) = self.entries.take(entry);
        prefetch(old.file().bytes());
        let near = match intruder {
            Some(_) => members.partition_point(|member| member.object.start() < intruder),
            None => members.iter().position(|member| member.has_left).unwrap_or(0),
        };
        let gone: SmallVec<[_; 1]> = members.extract_if(.., |member| member.has_left).collect();
        self.entries.schedule.charge(member::weight(&members), self.homes.len() - gone.len());

        // What is being debugged gets an entry of its own, so that this cannot happen to it again.
        let mut groups = Vec::new();
        if let Some(memory) = had_breakpoint {
            let is_debugged =
                |it: &mut Member| it.untouched.is_some() && it.may_have_breakpoint(memory);
            groups.extend(members.extract_if(.., is_debugged).take(LEAF).map(|it| vec![it]));
        }
        let smallest = if intruder.is_some() { 2 * QUICK } else { LEAF };
        groups.extend(tiers::split_down_to(smallest, members, near));

        // Where one gap has been filled others will be, and so will the holes that members leave.
        let mut new = Vec::with_capacity(groups.len());
        for members in groups {
            let may_span = intruder.is_none() || members.len() > smallest;
            new.extend(packing::pack(members, &|gap| {
                may_span && covers(old.file(), gap.start) && self.claims.is_vacant(&gap)
            }));
        }
        self.replace(vec![old], new, Origin::Remnant);
        // The claims go last, so that no new section spans memory that is about to be reused.
        gone.iter().for_each(|member| self.forget(member.id, member.object.regions()));
        if had_breakpoint.is_some() {
            self.entries.refresh_breakpoints();
        }
    }
}
