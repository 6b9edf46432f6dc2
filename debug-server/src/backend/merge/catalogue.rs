//! What the engines have registered, and the few entries in which the debugger is shown it.
//!
//! An arrival costs nothing until the next [plan](Catalogue::plan), which turns all that has come
//! and gone into *notices*: entries for the debugger to read or to forget. Few images are shown as
//! they are. Many are merged, in the same tiers as inside the runtime.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use jitscope_debug_object::DebugObject;
use jitscope_debug_object::packing::{Packed, pack};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::tiers::{Budget, LIMITS, split};

use super::entry::{Code, Entry, File, Key, Member, ranges};
use super::phantom;
use crate::ids::{Address, Tid};

/// Fewer files than this are not worth merging, and the debugger gets exactly the engine's own.
const FEWEST_MERGED: usize = 8;

/// An entry for the debugger to read or to forget, by its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    Register(Address),
    Unregister(Address),
}

/// How much a plan may rearrange.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// Only what has come is merged, so that there is as little as possible to tell.
    Arrivals,
    /// Earlier entries are merged with it.
    Everything,
}

/// Whether the debugger has a breakpoint in a range.
pub(super) type HasBreakpoint<'a> = &'a dyn Fn(Range<Address>) -> bool;

#[derive(Clone)]
struct Arrival {
    code: Code,
    /// Whether a breakpoint may be set in it, so that it should not share an entry.
    is_wanted: bool,
}

#[derive(Clone)]
pub(super) struct Catalogue {
    waiting: IndexMap<Key, Arrival>,
    /// By their addresses in the [phantom] range, which are never reused.
    entries: BTreeMap<Address, Entry>,
    next_address: Address,
    /// Each key's entry, and its place among the members there.
    homes: HashMap<Key, (Address, usize)>,
    /// The memory of the members that are still registered.
    live: RangeMap<()>,
    /// The memory that each entry's sections cover, with gaps and departed members.
    covered: RangeMap<Address>,
    /// The entries that have a departed member.
    stale: BTreeSet<Address>,
    has_departures: bool,
    budget: Budget,
    notices: VecDeque<Notice>,
    /// The entries that the debugger is being told to forget.
    leaving: BTreeMap<Address, Entry>,
}

impl Catalogue {
    pub(super) fn new() -> Self {
        Self {
            waiting: IndexMap::new(),
            entries: BTreeMap::new(),
            next_address: phantom::ENTRIES,
            homes: HashMap::new(),
            live: RangeMap::default(),
            covered: RangeMap::default(),
            stale: BTreeSet::new(),
            has_departures: false,
            budget: Budget::new(),
            notices: VecDeque::new(),
            leaving: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, key: Key, code: Code, is_wanted: bool) {
        self.waiting.insert(key, Arrival { code, is_wanted });
    }

    /// Says whether the debugger must hear of it before the memory is used again.
    pub(super) fn remove(&mut self, key: Key, has_breakpoint: HasBreakpoint) -> bool {
        self.waiting.swap_remove(&key);
        let Some((address, index)) = self.homes.remove(&key) else { return false };
        let Some(entry) = self.entries.get_mut(&address) else { return false };
        self.stale.insert(address);
        self.has_departures = true;
        // Where an image that could not be adopted lies is not known.
        let Some(member) = entry.members.get(index) else { return true };
        entry.departed.push(index);
        ranges(member.object.regions()).for_each(|range| _ = self.live.remove(range.start));
        ranges(member.object.regions()).any(has_breakpoint)
    }

    /// Marks the waiting images for which `is_wanted` holds, and says whether there are any.
    pub(super) fn mark_wanted(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        for arrival in self.waiting.values_mut() {
            arrival.is_wanted = matches!(&arrival.code, Code::Image(image) if is_wanted(image));
        }
        self.waiting.values().any(|arrival| arrival.is_wanted)
    }

    pub(super) fn has_arrivals(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Whether the debugger's view is behind.
    pub(super) fn has_news(&self) -> bool {
        self.has_arrivals() || self.has_departures || !self.notices.is_empty()
    }

    pub(super) fn notices(&mut self) -> &mut VecDeque<Notice> {
        &mut self.notices
    }

    pub(super) fn entries(&self) -> &BTreeMap<Address, Entry> {
        &self.entries
    }

    /// The entry whose record or file may hold `address`, even if it is on its way out.
    pub(super) fn entry_before(&self, address: Address) -> Option<(Address, &Entry)> {
        let nearest = [&self.entries, &self.leaving].map(|it| it.range(..=address).next_back());
        nearest.into_iter().flatten().max_by_key(|it| it.0).map(|(&at, entry)| (at, entry))
    }

    pub(super) fn entry_mut(&mut self, address: Address) -> Option<&mut Entry> {
        self.entries.get_mut(&address)
    }

    /// Frees the entries that the debugger has forgotten.
    pub(super) fn sweep(&mut self) {
        if self.notices.is_empty() {
            self.leaving.clear();
        }
    }

    pub(super) fn is_live(&self, address: Address) -> bool {
        self.live.get(address).is_some()
    }

    /// Whether the debugger still takes `address` for part of something that has gone.
    pub(super) fn is_haunted(&self, address: Address) -> bool {
        let stale = self.covered.get(address).filter(|entry| self.stale.contains(entry));
        stale.is_some_and(|it| {
            self.entries[it].departed_ranges().any(|range| range.contains(&address))
        })
    }

    /// The debugger is being shown a stop. It may keep pointers into the entry that the thread is
    /// in, for `finish`, `display` or `watch`, until it has seen that frame left.
    pub(super) fn visit(&mut self, tid: Tid, pc: Address, sp: Address) {
        for (address, entry) in &mut self.entries {
            let was_left =
                entry.visits.extract_if(.., |&thread, frame| thread == tid && *frame < sp).count()
                    > 0;
            self.has_departures |= was_left && self.stale.contains(address);
        }
        if let Some(entry) = self.covered.get(pc).and_then(|at| self.entries.get_mut(at)) {
            entry.visits.entry(tid).or_insert(sp);
        }
    }

    /// Queues the notices that bring the debugger up to date. Old entries go before new ones come:
    /// no thread runs between the two, and lldb loses a section that replaces one at its address.
    pub(super) fn plan(&mut self, scope: Scope, has_breakpoint: HasBreakpoint) {
        if self.waiting.is_empty() && !std::mem::take(&mut self.has_departures) {
            return;
        }
        let (mut alone, mut together, mut opaque) = (Vec::new(), Vec::new(), Vec::new());
        let mut intruded = BTreeSet::new();
        for (key, Arrival { code, is_wanted }) in std::mem::take(&mut self.waiting) {
            match self.admit(key, code) {
                Ok(member) => {
                    for range in ranges(member.object.regions()) {
                        intruded.extend(self.covered.overlapping(&range).map(|(_, &entry)| entry));
                    }
                    self.budget.earn(member.weight());
                    if is_wanted { &mut alone } else { &mut together }.push(member);
                }
                Err(image) => opaque.extend(image.map(|image| (key, image))),
            }
        }
        // An image that could not be adopted may lie anywhere.
        intruded.extend(self.stale.iter().filter(|_| !opaque.is_empty()));
        let scope = if together.is_empty() && alone.is_empty() { Scope::Arrivals } else { scope };
        let mut runs = self.dissolve(&intruded, has_breakpoint);
        runs.extend(self.merge(together, scope, has_breakpoint));
        runs.extend(alone.into_iter().map(|member| vec![member]));
        runs.into_iter().for_each(|members| self.show(members));
        for (key, image) in opaque {
            let address = self.insert(Entry::new(File::Original(image), Vec::new()));
            self.homes.insert(key, (address, 0));
        }
        self.has_departures = false;
    }

    /// Claims the memory of an arrival. Failing that, gives back its image, to be shown as it is.
    fn admit(&mut self, key: Key, code: Code) -> Result<Member, Option<Rc<[u8]>>> {
        let (object, original) = match code {
            Code::Record(object) => (*object, None),
            Code::Image(image) => match DebugObject::adopt(&image) {
                Ok(object) => (object, Some(image)),
                Err(error) => {
                    tracing::debug!("an image is passed on as it is: {error}");
                    return Err(Some(image));
                }
            },
        };
        if ranges(object.regions()).any(|range| !self.live.is_vacant(&range)) {
            return Err(original);
        }
        ranges(object.regions()).for_each(|range| self.live.insert(range, ()));
        Ok(Member { key, object, original })
    }

    /// Withdraws the entries that have lost a member or that new code lies in, and returns what is
    /// left of them. One that the debugger may be using stays for as long as it does no harm.
    fn dissolve(
        &mut self,
        intruded: &BTreeSet<Address>,
        has_breakpoint: HasBreakpoint,
    ) -> Vec<Vec<Member>> {
        let is_due = |address: &&Address| {
            let entry = &self.entries[*address];
            intruded.contains(address)
                || !entry.is_pinned()
                || entry.departed.len() >= entry.members.len()
                || entry.departed_ranges().any(has_breakpoint)
        };
        let due: Vec<_> = self.stale.union(intruded).filter(is_due).copied().collect();
        let mut runs = Vec::new();
        for address in due {
            let near = self.entries[&address].departed.last().copied().unwrap_or(0);
            runs.extend(split(self.withdraw(address), near));
        }
        runs
    }

    /// Groups new members, with the entries of the tiers that they fill.
    fn merge(
        &mut self,
        mut members: Vec<Member>,
        scope: Scope,
        has_breakpoint: HasBreakpoint,
    ) -> Vec<Vec<Member>> {
        let weight: usize = members.iter().map(Member::weight).sum();
        let is_movable = |address, entry: &Entry| {
            scope == Scope::Everything
                && !entry.members.is_empty()
                && !self.stale.contains(address)
                && !entry.is_pinned()
        };
        let movable = self.entries.iter().filter(|&(address, entry)| is_movable(address, entry));
        let movable: Vec<_> = movable.map(|(&address, entry)| (address, entry.weight)).collect();
        let weigh = |tier: &[&(Address, usize)]| tier.iter().map(|it| it.1).sum::<usize>();
        let full_tier = LIMITS.iter().rev().find_map(|&limit| {
            let is_full = |tier: &Vec<_>| {
                weigh(tier) + weight >= limit && tier.len() + members.len() >= FEWEST_MERGED
            };
            let tier = movable.iter().filter(|&&(_, weight)| weight < limit).collect();
            // Looking for breakpoints takes as long as an entry has sections, so it comes last.
            let mut tier = Some(tier).filter(is_full)?;
            tier.retain(|(address, _)| !self.entries[address].ranges().any(has_breakpoint));
            (is_full(&tier) && self.budget.try_spend(weigh(&tier))).then_some(tier)
        });
        for &(address, _) in full_tier.iter().flatten().copied() {
            members.extend(self.withdraw(address));
        }
        if members.len() >= FEWEST_MERGED {
            vec![members]
        } else {
            members.into_iter().map(|member| vec![member]).collect()
        }
    }

    /// Has the debugger forget an entry, and returns its members that are still registered.
    fn withdraw(&mut self, address: Address) -> Vec<Member> {
        let Some(mut entry) = self.entries.remove(&address) else { return Vec::new() };
        self.stale.remove(&address);
        entry.ranges().for_each(|range| _ = self.covered.remove(range.start));
        let members = entry.take_remaining();
        match self.notices.iter().position(|&notice| notice == Notice::Register(address)) {
            Some(untold) => drop(self.notices.remove(untold)),
            None => {
                self.notices.push_back(Notice::Unregister(address));
                self.leaving.insert(address, entry);
            }
        }
        members
    }

    /// Makes one entry of `members`, or several if ELF cannot hold that many.
    fn show(&mut self, members: Vec<Member>) {
        if let [Member { original: Some(image), .. }] = &members[..] {
            self.insert(Entry::new(File::Original(Rc::clone(image)), members));
            return;
        }
        let is_vacant = |gap| self.live.is_vacant(&gap) && self.covered.is_vacant(&gap);
        for Packed { file, mut members } in pack(members, &is_vacant) {
            members.iter_mut().for_each(|member| member.original = None);
            self.insert(Entry::new(File::Merged(file), members));
        }
    }

    fn insert(&mut self, entry: Entry) -> Address {
        let address = self.next_address;
        self.next_address = address + entry.extent();
        entry.ranges().for_each(|range| self.covered.insert(range, address));
        self.homes.extend(entry.members.iter().zip(0..).map(|(it, at)| (it.key, (address, at))));
        self.entries.insert(address, entry);
        self.notices.push_back(Notice::Register(address));
        address
    }
}
