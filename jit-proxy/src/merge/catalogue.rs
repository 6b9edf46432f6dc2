//! What the engines have registered, and the few entries in which the debugger is shown it.
//!
//! An arrival costs nothing until the next [plan](Catalogue::plan), which turns all that has come
//! and gone into *notices*: entries for the debugger to read or to forget. Few images are shown as
//! they are. Many are merged, on the same [`Schedule`] as inside the runtime.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexMap;
use jitscope_debug_object::DebugObject;
use jitscope_debug_object::packing::{Packed, pack};
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::schedule::{LEAF, Origin, Schedule};
use jitscope_debug_object::tiers::split_down_to;
use jitscope_debug_target::{Address, Tid, overlay};
use jitscope_inspect::sources::jit::CodeEntry;

use super::entry::{Code, Entry, File, Key, Member, ranges};
use crate::announcer::Notice;
use crate::synthetic;

/// Fewer files than this are not worth merging, and the debugger gets exactly the engine's own.
const FEWEST_MERGED: usize = 8;

/// How much a plan may rearrange.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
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
    could_match: bool,
}

#[derive(Clone)]
pub(super) struct Catalogue {
    waiting: IndexMap<Key, Arrival>,
    /// By their addresses in the [synthetic] range, which are never reused.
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
    schedule: Schedule<Address>,
    notices: VecDeque<Notice>,
    /// The entries that the debugger is being told to forget.
    leaving: BTreeMap<Address, Entry>,
}

impl Catalogue {
    pub(super) fn new() -> Self {
        Self {
            waiting: IndexMap::new(),
            entries: BTreeMap::new(),
            next_address: synthetic::ENTRIES,
            homes: HashMap::new(),
            live: RangeMap::default(),
            covered: RangeMap::default(),
            stale: BTreeSet::new(),
            has_departures: false,
            schedule: Schedule::new(),
            notices: VecDeque::new(),
            leaving: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, key: Key, code: Code, could_match: bool) {
        self.waiting.insert(key, Arrival { code, could_match });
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

    /// Marks the waiting images for which `could_match` holds, and says whether there are any.
    pub(super) fn mark_matches(&mut self, could_match: impl Fn(&[u8]) -> bool) -> bool {
        for arrival in self.waiting.values_mut() {
            arrival.could_match = matches!(&arrival.code, Code::Image(image) if could_match(image));
        }
        self.waiting.values().any(|arrival| arrival.could_match)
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

    /// The head of the list that the debugger sees.
    pub(super) fn first(&self) -> Address {
        self.entries.keys().next().copied().unwrap_or(Address::NULL)
    }

    /// Reads up to the end of one entry, even one on its way out, and returns how many bytes that was.
    pub(super) fn read(&self, address: Address, into: &mut [u8]) -> usize {
        let nearest = [&self.entries, &self.leaving].map(|it| it.range(..=address).next_back());
        let Some((&start, entry)) = nearest.into_iter().flatten().max_by_key(|it| it.0) else {
            return 0;
        };
        let length = into.len().min((start + entry.extent()).0.saturating_sub(address.0) as usize);
        let bytes = &mut into[..length];
        bytes.fill(0);
        let links =
            [self.entries.range(start + 1..).next(), self.entries.range(..start).next_back()];
        let [next, previous] = links.map(|link| link.map_or(Address::NULL, |(&at, _)| at));
        let (image, size) = (start + Entry::FILE_OFFSET, entry.bytes().len() as u64);
        overlay(bytes, address, start, &CodeEntry { next, previous, image, size }.encode());
        overlay(bytes, address, image, entry.bytes());
        length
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
    pub(super) fn is_stale(&self, address: Address) -> bool {
        let stale = self.covered.get(address).filter(|entry| self.stale.contains(entry));
        stale.is_some_and(|it| {
            self.entries[it].departed_ranges().any(|range| range.contains(&address))
        })
    }

    /// The debugger is being shown a stop. It may keep pointers into the entry that the thread is
    /// in, for `finish`, `display` or `watch`, until it has seen that frame left.
    pub(super) fn stopped_at(&mut self, tid: Tid, pc: Address, sp: Address) {
        for (address, entry) in &mut self.entries {
            let was_left =
                entry.frames.extract_if(.., |&thread, frame| thread == tid && *frame < sp).count()
                    > 0;
            self.has_departures |= was_left && self.stale.contains(address);
        }
        if let Some(entry) = self.covered.get(pc).and_then(|at| self.entries.get_mut(at)) {
            entry.frames.entry(tid).or_insert(sp);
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
        for (key, Arrival { code, could_match }) in std::mem::take(&mut self.waiting) {
            match self.admit(key, code) {
                Ok(member) => {
                    for range in ranges(member.object.regions()) {
                        intruded.extend(self.covered.overlapping(&range).map(|(_, &entry)| entry));
                    }
                    self.schedule.earn(member.weight());
                    if could_match { &mut alone } else { &mut together }.push(member);
                }
                Err(image) => opaque.extend(image.map(|image| (key, image))),
            }
        }
        // An image that could not be adopted may lie anywhere.
        intruded.extend(self.stale.iter().filter(|_| !opaque.is_empty()));
        let has_arrivals = !(together.is_empty() && alone.is_empty());
        for remnant in self.dissolve(&intruded, has_breakpoint) {
            self.show(remnant, Origin::Remnant);
        }
        if together.len() >= FEWEST_MERGED {
            self.show(together, Origin::Whole);
        } else {
            together.into_iter().for_each(|member| self.show(vec![member], Origin::Whole));
        }
        if scope == Scope::Everything && has_arrivals {
            self.merge_due(has_breakpoint);
        }
        // These come after the merge, since the debugger has yet to set its breakpoints in them.
        alone.into_iter().for_each(|member| self.show(vec![member], Origin::Whole));
        for (key, image) in opaque {
            let address = self.insert(Entry::new(File::Original(image), Vec::new()), Origin::Whole);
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
            let members = self.withdraw(address);
            self.schedule.charge(members.iter().map(Member::weight).sum(), self.homes.len());
            runs.extend(split_down_to(LEAF, members, near));
        }
        runs
    }

    /// Merges the entries that fill a tier. One that the debugger may be using is left out for good.
    fn merge_due(&mut self, has_breakpoint: HasBreakpoint) {
        let mut due = self.schedule.take_due(FEWEST_MERGED);
        due.retain(|address| {
            let entry = &self.entries[address];
            !self.stale.contains(address)
                && !entry.is_pinned()
                && !entry.ranges().any(has_breakpoint)
        });
        if due.len() >= FEWEST_MERGED {
            let members = due.into_iter().flat_map(|address| self.withdraw(address)).collect();
            self.show(members, Origin::Whole);
        } else {
            for address in due {
                self.schedule.insert(address, self.entries[&address].weight, Origin::Whole);
            }
        }
    }

    /// Has the debugger forget an entry, and returns its members that are still registered.
    fn withdraw(&mut self, address: Address) -> Vec<Member> {
        let Some(mut entry) = self.entries.remove(&address) else { return Vec::new() };
        self.stale.remove(&address);
        self.schedule.remove(address);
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
    fn show(&mut self, members: Vec<Member>, origin: Origin) {
        if let [Member { original: Some(image), .. }] = &members[..] {
            self.insert(Entry::new(File::Original(Rc::clone(image)), members), origin);
            return;
        }
        let is_vacant = |gap| self.live.is_vacant(&gap) && self.covered.is_vacant(&gap);
        for Packed { file, mut members } in pack(members, &is_vacant) {
            members.iter_mut().for_each(|member| member.original = None);
            self.insert(Entry::new(File::Merged(file), members), origin);
        }
    }

    fn insert(&mut self, entry: Entry, origin: Origin) -> Address {
        let address = self.next_address;
        self.next_address = address + entry.extent();
        entry.ranges().for_each(|range| self.covered.insert(range, address));
        self.homes.extend(entry.members.iter().zip(0..).map(|(it, at)| (it.key, (address, at))));
        self.schedule.insert(address, entry.weight, origin);
        self.entries.insert(address, entry);
        self.notices.push_back(Notice::Register(address));
        address
    }
}
