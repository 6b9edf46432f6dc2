//! Taking members out of entries, and making room in them for new code.
//!
//! Both replace an entry, which goes wrong while a [debugger](super::debugger) uses another of its
//! members. So one that leaves such an entry stays described, and keeps its memory, until that ends.
//!
//! An engine that does not wait may put new code there meanwhile. The old description would then
//! hide the new, so it goes at once; unless the debugger waits for a frame in the entry, and then the
//! two overlap until it has done so.

use std::collections::BTreeMap;
use std::ops::Range;

use jitscope_debug_object::schedule::{LEAF, Origin, QUICK};
use jitscope_debug_object::{Region, packing, prefetch, tiers};
use smallvec::SmallVec;

use super::debugger::{Debugger, Waiting};
use super::entries::covers;
use super::ids::{EntryId, MemberId};
use super::member::{self, Member, Status};
use super::{Home, Registry, Release};
use crate::Address;
use crate::arch::PAGE_SIZE;

/// The rewriting of an entry that waits for a debugger.
#[derive(Default)]
pub(super) struct Postponed {
    /// The place of a member that had a breakpoint when last seen.
    witness: usize,
    /// One for each member that has left.
    releases: Vec<Release>,
}

/// What the members that leave one entry in one request ask for.
#[derive(Default)]
struct Departures {
    releases: Vec<Release>,
    /// Whether one has a breakpoint, which should come out before its memory is reused.
    has_breakpoint: bool,
    /// Whether the engine will reuse that memory without waiting.
    is_urgent: bool,
}

impl Registry {
    /// Makes the debugger forget listed members, and keeps the others of their entries.
    pub(super) fn withdraw(&mut self, leaving: impl IntoIterator<Item = (MemberId, Release)>) {
        let debugger = Debugger::attached(&self.entries.list);
        let debugger = debugger.as_ref();
        let mut by_entry: BTreeMap<EntryId, Departures> = BTreeMap::new();
        for (id, release) in leaving {
            let Some(Home { entry, place }) = self.homes[id.0] else { continue };
            let departures = by_entry.entry(entry).or_default();
            let is_waited_for = release.is_some();
            departures.releases.push(release);
            self.symbolizers.take(id);
            if let Some(member) = self.entries[entry].members.get_mut(place) {
                member.status = Status::Unregistered;
                let has_breakpoint = debugger.is_some_and(|it| member.may_have_breakpoint(it));
                departures.has_breakpoint |= has_breakpoint;
                departures.is_urgent |= has_breakpoint && !is_waited_for;
                self.index.iter_mut().for_each(|index| index.remove(member.object.regions()));
            } else {
                let of_image = self.entries[entry].file().regions().to_vec();
                self.index.iter_mut().for_each(|index| index.remove(&of_image));
                self.forget(id, &of_image);
            }
        }
        for (entry, Departures { releases, has_breakpoint, is_urgent }) in by_entry {
            // With no other thread, none can meet a neighbour's breakpoint in the middle of the swap.
            let is_harmless = |it: &Debugger| {
                it.has_one_thread() && self.entries[entry].is_awaited(it) == Waiting::No
            };
            let goes_now = is_urgent || has_breakpoint && debugger.is_some_and(is_harmless);
            if goes_now || !self.postpone(entry, debugger) {
                self.rewrite(entry, None, debugger);
            }
            let postponed = self.postponed.get_mut(&entry);
            postponed.map_or(&mut self.due, |it| &mut it.releases).extend(releases);
        }
        self.catch_up(debugger);
    }

    /// Rewrites the entries that no debugger is using any more.
    pub(super) fn catch_up(&mut self, debugger: Option<&Debugger>) {
        for entry in Vec::from_iter(self.postponed.keys().copied()) {
            if !self.postpone(entry, debugger) {
                self.rewrite(entry, None, debugger);
            }
        }
    }

    /// Says whether the debugger may be using a member that stays, and if so has the entry wait.
    fn postpone(&mut self, entry: EntryId, debugger: Option<&Debugger>) -> bool {
        let Some(debugger) = debugger else { return false };
        let members = &self.entries[entry].members;
        let last_witness = self.postponed.get(&entry).map(|it| it.witness);
        let has_breakpoint =
            |member: &Member| !member.has_left() && member.may_have_breakpoint(debugger);
        let mut places = last_witness.into_iter().chain(0..members.len());
        let witness = places.find(|&place| has_breakpoint(&members[place]));
        if witness.is_none() && self.entries[entry].is_awaited(debugger) == Waiting::No {
            return false;
        }
        self.entries.schedule.remove(entry);
        self.postponed.entry(entry).or_default().witness = witness.unwrap_or(0);
        true
    }

    /// Whether new code has to overlap `entry`, which is then rewritten later.
    fn must_overlap(&mut self, entry: EntryId, debugger: Option<&Debugger>) -> bool {
        let is_awaited =
            debugger.is_some_and(|it| self.entries[entry].is_awaited(it) == Waiting::Yes);
        is_awaited && self.postpone(entry, debugger)
    }

    /// Takes `regions` from the members that have left them, and says whether there were any.
    pub(super) fn evict(&mut self, regions: &[Region]) -> bool {
        if self.postponed.is_empty() {
            return false;
        }
        let (debugger, mut has_evicted) = (Debugger::attached(&self.entries.list), false);
        for Region { range, .. } in regions {
            while let Some(Home { entry, place }) = self.postponed_over(range) {
                has_evicted = true;
                if self.must_overlap(entry, debugger.as_ref()) {
                    let member = &mut self.entries[entry].members[place];
                    member.status = Status::Displaced;
                    let (id, regions) = (member.id, member.object.regions().to_vec());
                    self.forget(id, &regions);
                } else {
                    self.rewrite(entry, None, debugger.as_ref());
                }
            }
        }
        has_evicted
    }

    fn postponed_over(&self, range: &Range<Address>) -> Option<Home> {
        let (_, id) = self.owners.overlapping(range).next()?;
        let home = self.homes[id.0]?;
        self.entries[home.entry].members.get(home.place)?.has_left().then_some(home)
    }

    /// Rewrites the entries that have a section over the gap where new code has landed.
    pub(super) fn uncover(&mut self, address: Address, debugger: Option<&Debugger>) {
        let page_before = Address(address.0.saturating_sub(PAGE_SIZE))..address;
        let neighbours = self.owners.overlapping(&page_before).map(|(_, id)| id);
        let neighbour = { neighbours }.find(|id| !self.arriving.contains_key(id));
        let beside = neighbour.and_then(|id| self.homes[id.0]).map(|home| home.entry);
        // One that other code overlaps already need not hold the nearest neighbour.
        let mut entries: SmallVec<[_; 1]> = self.postponed.keys().copied().collect();
        entries.extend(beside.filter(|entry| !self.postponed.contains_key(entry)));
        entries.retain(|entry| covers(self.entries[*entry].file(), address));
        for entry in entries {
            if !self.must_overlap(entry, debugger) {
                self.rewrite(entry, Some(address), debugger);
            }
        }
    }

    /// Replaces an entry by smaller ones, without the members that have left.
    fn rewrite(&mut self, entry: EntryId, intruder: Option<Address>, debugger: Option<&Debugger>) {
        let had_breakpoint = debugger.filter(|it| self.entries[entry].may_have_breakpoint(it));
        self.due.extend(self.postponed.remove(&entry).into_iter().flat_map(|it| it.releases));
        let (old, mut members) = self.entries.take(entry);
        prefetch(old.file().bytes());
        let near = match intruder {
            Some(_) => members.partition_point(|member| member.object.start() < intruder),
            None => members.iter().position(Member::has_left).unwrap_or(0),
        };
        let mut gone: SmallVec<[_; 1]> = members.extract_if(.., |it| it.has_left()).collect();
        gone.retain(|member| member.status != Status::Displaced);
        self.entries.schedule.charge(member::weight(&members), self.homes.len() - gone.len());

        // What is being debugged gets an entry of its own, so that this cannot happen to it again.
        let mut groups = Vec::new();
        if let Some(debugger) = had_breakpoint {
            let is_debugged =
                |it: &mut Member| it.untouched.is_some() && it.may_have_breakpoint(debugger);
            groups.extend(members.extract_if(.., is_debugged).take(LEAF).map(|it| vec![it]));
        }
        let smallest = if intruder.is_some() { 2 * QUICK } else { LEAF };
        groups.extend(tiers::split_down_to(smallest, members, near));

        // Where one gap has been filled others will be, and so will the holes that members leave.
        let mut new = Vec::with_capacity(groups.len());
        for members in groups {
            let may_span = intruder.is_none() || members.len() > smallest;
            new.extend(packing::pack(members, &|gap| {
                may_span && covers(old.file(), gap.start) && self.may_span(&gap, debugger)
            }));
        }
        let has_moved_code = debugger.is_some() && !new.is_empty();
        self.replace(vec![old], new, Origin::Remnant);
        // Their ranges are freed last, so that no new section spans memory that is about to be reused.
        gone.iter().for_each(|member| self.forget(member.id, member.object.regions()));
        if had_breakpoint.is_some() || has_moved_code {
            self.entries.refresh_breakpoints();
        }
    }
}
