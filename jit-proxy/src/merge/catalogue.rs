//! What the engines have registered, and how it is divided among the debugger's entries.
//!
//! An arrival costs nothing until the next [plan](Catalogue::plan). Code that the user can touch then
//! gets an entry of its own. The rest is merged, on the same [`Schedule`] as inside the runtime.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use jitscope_debug_object::DebugObject;
use jitscope_debug_object::packing::{Packed, pack};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::schedule::{LEAF, Origin, Schedule};
use jitscope_debug_object::tiers::split_down_to;
use jitscope_debug_target::Address;

use super::entry::{Code, Entry, File, Id, Member, code_of};
use super::list::List;
use super::stacks::Stack;

/// Fewer files than this are not worth merging, and the debugger gets exactly the engine's own.
const FEWEST_MERGED: usize = 8;

/// What the debugger is using.
pub(super) trait Usage {
    fn stacks(&self) -> &[Stack];
    fn holds_breakpoint(&self, member: &Member) -> bool;
    /// Whether replacing an entry could pull something from under the debugger.
    fn is_pinned(&self, address: Address, entry: &Entry) -> bool;
    /// Whether a pinned entry is to go all the same, now that new code lies in it.
    fn gives_up(&self, address: Address, entry: &Entry) -> bool;
}

#[derive(Clone, Default)]
pub(super) struct Catalogue {
    pub(super) list: List,
    waiting: BTreeMap<Id, Code>,
    /// Each member's entry, and its place there.
    homes: HashMap<Id, (Address, usize)>,
    /// The memory of the members that are still registered.
    live: RangeMap<Id>,
    /// The memory that each merged entry's sections cover, with gaps and departed members.
    covered: RangeMap<Address>,
    /// The code of the images that are shown as they are, as far as they say where it is.
    opaque: RangeMap<Id>,
    /// The members that have, or are to have, an entry of their own for as long as they live.
    kept_apart: HashSet<Id>,
    /// Those that their engine no longer lists, though it has not unregistered them.
    unlisted: HashSet<Id>,
    /// The entries that have lost a member, are to give one up, or have new code in their way.
    due: BTreeSet<Address>,
    /// Those of them that new code lies in.
    intruded: BTreeSet<Address>,
    /// Whether one has become due since the last plan.
    has_changes: bool,
    schedule: Schedule<Address>,
}

impl Catalogue {
    pub(super) fn add(&mut self, id: Id, code: Code) {
        self.waiting.insert(id, code);
    }

    pub(super) fn remove(&mut self, id: Id) {
        self.waiting.remove(&id);
        self.kept_apart.remove(&id);
        self.unlisted.remove(&id);
        let Some((address, index)) = self.homes.remove(&id) else { return };
        let Some(entry) = self.list.entries.get_mut(&address) else { return };
        if let Some(member) = entry.members.get(index) {
            member.ranges().for_each(|range| _ = self.live.remove(range.start));
            entry.departed.push(index);
        } else {
            for range in code_of(entry.bytes()) {
                if self.opaque.get(range.start) == Some(&id) {
                    self.opaque.remove(range.start);
                }
            }
        }
        self.has_changes = true;
        self.due.insert(address);
    }

    /// A debugger would keep it for ever. Here it goes once other code takes its place.
    pub(super) fn unlist(&mut self, id: Id) {
        self.unlisted.insert(id);
    }

    pub(super) fn keep_apart(&mut self, id: Id) {
        self.kept_apart.insert(id);
        match self.homes.get(&id) {
            Some(&(address, _)) if self.list.entries[&address].is_merged() => {
                self.has_changes |= self.due.insert(address);
            }
            Some(&(address, _)) => self.schedule.remove(address),
            None => {}
        }
    }

    /// Has a merged entry written anew, as soon as it can be.
    pub(super) fn replace(&mut self, address: Address) {
        self.due
            .extend(self.list.entries.get(&address).filter(|it| it.is_merged()).map(|_| address));
    }

    pub(super) fn is_waiting(&self, id: Id) -> bool {
        self.waiting.contains_key(&id)
    }

    pub(super) fn has_arrivals(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether the debugger's view is behind.
    pub(super) fn has_news(&self) -> bool {
        self.has_arrivals() || self.has_changes || !self.list.notices.is_empty()
    }

    /// Whether some code shares an entry, or may come to.
    pub(super) fn is_merging(&self) -> bool {
        self.homes.len() + self.waiting.len() > self.kept_apart.len() || !self.due.is_empty()
    }

    /// `None` for code that is waiting, and for an image that could not be adopted.
    pub(super) fn member(&self, id: Id) -> Option<&Member> {
        let &(address, index) = self.homes.get(&id)?;
        self.list.entries[&address].members.get(index)
    }

    pub(super) fn is_live(&self, address: Address) -> bool {
        self.live.get(address).is_some()
    }

    /// Whether the debugger still takes `address` for part of something that has gone.
    pub(super) fn is_stale(&self, address: Address) -> bool {
        let mut departed = self.due.iter().flat_map(|it| self.list.entries[it].departed_ranges());
        departed.any(|range| range.contains(&address))
    }

    /// Keeps apart the code in which `stack` has frames. Returns the merged entries that have it now.
    pub(super) fn keep_frames_apart(&mut self, stack: &Stack) -> BTreeSet<Address> {
        self.keep_frames_apart_among(stack, &BTreeMap::new())
    }

    fn keep_frames_apart_among(
        &mut self,
        stack: &Stack,
        arrivals: &BTreeMap<Id, Member>,
    ) -> BTreeSet<Address> {
        // A record has no types or variables to be confused with another's. So for one that may have a
        // distant frame, it is enough that its entry is pinned.
        let caller = |&address: &Address| {
            let id = *self.live.get(address - 1)?;
            let member = arrivals.get(&id).or_else(|| self.member(id))?;
            let is_apart = member.original.is_some() || stack.near.binary_search(&address).is_ok();
            member.object.could_return_to(address).then_some((id, is_apart))
        };
        let innermost = self.live.get(stack.pc).map(|&id| (id, true));
        let ids: Vec<_> = stack.returns.iter().filter_map(caller).chain(innermost).collect();
        ids.iter().filter(|(_, is_apart)| *is_apart).for_each(|&(id, _)| self.keep_apart(id));
        let homes = ids.iter().filter_map(|(id, _)| Some(self.homes.get(id)?.0));
        homes.filter(|address| self.list.entries[address].is_merged()).collect()
    }

    /// Brings the list up to date. Merged entries are replaced only if it `may_rearrange`.
    ///
    /// Returns the address of any new code that lies in one that had to stay.
    pub(super) fn plan(&mut self, usage: &dyn Usage, may_rearrange: bool) -> Option<Address> {
        let (mut arrivals, mut opaque) = (BTreeMap::new(), Vec::new());
        for (id, code) in std::mem::take(&mut self.waiting) {
            match self.admit(id, code, &mut arrivals) {
                Ok(()) => {}
                Err(None) => {}
                Err(Some(image)) => {
                    for range in code_of(&image) {
                        if self.opaque.is_vacant(&range) {
                            self.opaque.insert(range, id);
                        }
                    }
                    opaque.push((id, image));
                }
            }
        }
        for stack in usage.stacks() {
            self.keep_frames_apart_among(stack, &arrivals);
        }
        let has_arrivals = !arrivals.is_empty();
        let due = self.due.iter().filter(|&address| {
            let entry = &self.list.entries[address];
            let is_given_up = || self.intruded.contains(address) && usage.gives_up(*address, entry);
            entry.is_spent()
                || may_rearrange && (!usage.is_pinned(*address, entry) || is_given_up())
        });
        let runs: Vec<_> =
            due.copied().collect::<Vec<_>>().into_iter().map(|it| self.withdraw(it)).collect();

        let mut intruder = None;
        for member in arrivals.values() {
            if let Some(range) = member.ranges().find(|range| !self.covered.is_vacant(range)) {
                self.kept_apart.insert(member.id);
                intruder = Some(range.start);
            }
        }
        // New code comes first: it may be what a breakpoint of gdb's has been missing.
        self.show_arrivals(arrivals.into_values().collect());
        for (id, image) in opaque {
            self.kept_apart.insert(id);
            let address = self.list.insert(Entry::new(File::Original(image), Vec::new()));
            self.homes.insert(id, (address, 0));
        }
        runs.into_iter().for_each(|members| self.show_remnants(members, usage));
        if may_rearrange && has_arrivals {
            self.merge_tier(usage);
        }
        self.has_changes = false;
        intruder
    }

    /// Claims the memory of an arrival. Failing that, gives back its image, to be shown as it is.
    fn admit(
        &mut self,
        id: Id,
        code: Code,
        arrivals: &mut BTreeMap<Id, Member>,
    ) -> Result<(), Option<Rc<[u8]>>> {
        let member = match code {
            Code::Record(object) => Member { id, object: *object, original: None },
            Code::Nameless(object) => {
                let member = Member { id, object: *object, original: None };
                let is_vacant = |it| self.live.is_vacant(&it) && self.opaque.is_vacant(&it);
                if !member.ranges().all(is_vacant) {
                    return Err(None);
                }
                self.unlist(id);
                member
            }
            Code::Image(image) => match DebugObject::adopt(&image) {
                Ok(object) => Member { id, object, original: Some(image) },
                Err(error) => {
                    tracing::debug!("an image is passed on as it is: {error}");
                    return Err(Some(image));
                }
            },
        };
        let overlapped =
            member.ranges().flat_map(|range| self.live.overlapping(&range)).map(|(_, &id)| id);
        let overlapped: BTreeSet<_> = overlapped.collect();
        if overlapped.iter().any(|id| !self.unlisted.contains(id)) {
            return Err(member.original);
        }
        for id in overlapped {
            let early = arrivals.remove(&id);
            early
                .iter()
                .flat_map(Member::ranges)
                .for_each(|range| _ = self.live.remove(range.start));
            self.remove(id);
        }
        for range in member.ranges() {
            for (_, &entry) in self.covered.overlapping(&range) {
                self.due.insert(entry);
                self.intruded.insert(entry);
            }
            self.live.insert(range, id);
        }
        self.schedule.earn(member.weight());
        arrivals.insert(id, member);
        Ok(())
    }

    fn show_arrivals(&mut self, members: Vec<Member>) {
        // A program with so little code pays nothing for merging, not even a look at its stacks.
        if self.homes.len() + members.len() < FEWEST_MERGED {
            self.kept_apart.extend(members.iter().map(|member| member.id));
        }
        let (mut alone, together): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|it| self.kept_apart.contains(&it.id));
        if together.len() >= FEWEST_MERGED {
            self.show(together, Origin::Whole);
        } else {
            alone.extend(together);
            alone.sort_by_key(|member| member.id);
        }
        alone.into_iter().for_each(|member| self.show(vec![member], Origin::Whole));
    }

    /// Shows what is left of a merged entry in pieces, which are smallest where it has changed.
    fn show_remnants(&mut self, Remnants { members, near }: Remnants, usage: &dyn Usage) {
        self.schedule.charge(members.iter().map(Member::weight).sum(), self.homes.len());
        let near = near.or_else(|| members.iter().position(|it| self.kept_apart.contains(&it.id)));
        let (alone, rest) = self.take_touched(members, usage);
        let smallest = if near.is_some() { LEAF } else { usize::MAX };
        for run in split_down_to(smallest, rest, near.unwrap_or(0)) {
            self.show(run, Origin::Remnant);
        }
        alone.into_iter().for_each(|member| self.show(vec![member], Origin::Whole));
    }

    /// The members that must not share an entry, and the others.
    fn take_touched(
        &mut self,
        members: Vec<Member>,
        usage: &dyn Usage,
    ) -> (Vec<Member>, Vec<Member>) {
        self.kept_apart
            .extend(members.iter().filter(|it| usage.holds_breakpoint(it)).map(|it| it.id));
        members.into_iter().partition(|member| self.kept_apart.contains(&member.id))
    }

    /// Merges the entries that fill a tier. One that the debugger is using is left out for good.
    fn merge_tier(&mut self, usage: &dyn Usage) {
        let mut tier = self.schedule.take_due(FEWEST_MERGED);
        tier.retain(|&address| {
            let entry = &self.list.entries[&address];
            !self.due.contains(&address)
                && !entry.members.iter().any(|member| usage.holds_breakpoint(member))
                && !usage.is_pinned(address, entry)
        });
        if tier.len() >= FEWEST_MERGED {
            let members =
                tier.into_iter().flat_map(|address| self.withdraw(address).members).collect();
            self.show(members, Origin::Whole);
        } else {
            for address in tier {
                self.schedule.insert(address, self.list.entries[&address].weight(), Origin::Whole);
            }
        }
    }

    /// Has the debugger forget an entry.
    fn withdraw(&mut self, address: Address) -> Remnants {
        self.due.remove(&address);
        self.intruded.remove(&address);
        self.schedule.remove(address);
        let Some(mut entry) = self.list.entries.remove(&address) else {
            return Remnants::default();
        };
        entry.merged_ranges().for_each(|range| _ = self.covered.remove(range.start));
        let near = entry.departed.last().copied();
        let members = entry.take_remaining();
        members.iter().for_each(|member| _ = self.homes.remove(&member.id));
        self.list.remove(address, entry, !members.is_empty());
        Remnants { members, near }
    }

    /// Makes one entry of `members`, or several if ELF cannot hold that many.
    fn show(&mut self, members: Vec<Member>, origin: Origin) {
        if let [Member { original: Some(image), .. }] = &members[..] {
            return self.insert(Entry::new(File::Original(Rc::clone(image)), members), origin);
        }
        let is_vacant = |gap| self.live.is_vacant(&gap) && self.covered.is_vacant(&gap);
        for Packed { file, members } in pack(members, &is_vacant) {
            self.insert(Entry::new(File::Written(file), members), origin);
        }
    }

    fn insert(&mut self, entry: Entry, origin: Origin) {
        let address = self.list.insert(entry);
        let entry = &self.list.entries[&address];
        entry.merged_ranges().for_each(|range| self.covered.insert(range, address));
        self.homes.extend(entry.members.iter().zip(0..).map(|(it, at)| (it.id, (address, at))));
        if entry.members.iter().all(|member| !self.kept_apart.contains(&member.id)) {
            self.schedule.insert(address, entry.weight(), origin);
        }
    }
}

/// The members of a withdrawn entry that are still registered.
#[derive(Default)]
struct Remnants {
    members: Vec<Member>,
    /// About where among them the last one left.
    near: Option<usize>,
}
