//! What is registered, what is pending, and which entry holds what.
//!
//! A debugger pays for each entry on the list, and more for each as the list grows, so an entry
//! holds many *members*: all of one flush, or all that compaction has merged. An entry never
//! changes. To add to one or take from it, the registry writes new entries and swaps them in. An
//! attached [debugger] may point into the old one, so compaction waits until it has gone.

mod content;
mod debugger;
mod entries;
mod ids;
mod member;
mod rewriting;
mod slots;
mod symbolizers;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::schedule::Origin;
use jitscope_debug_object::{Region, Symbolizer, packing};

pub(crate) use self::content::Content;
use self::debugger::Debugger;
use self::entries::{Entries, Outgoing, Packed};
use self::ids::EntryId;
pub(crate) use self::ids::MemberId;
use self::member::{Member, Status};
use self::rewriting::Postponed;
use self::slots::Slots;
use self::symbolizers::Symbolizers;
use crate::interface::Interface;
use crate::list::{List, WithLock};
use crate::lookup::Index;
use crate::perf::Perf;
use crate::{Address, AutoRegister, Error, Frame, PerfFormat, Statistics};

/// To be called, outside the lock, once no debugger knows a member. `None` if the engine does not
/// wait for that, and so may reuse the memory at once.
pub(crate) type Release = Option<Box<dyn FnOnce() + Send>>;

/// Nothing is put in a gap shorter than this, which is only there to align code.
const PADDING: u64 = 16;

/// The entry that holds a member, and its place among the members there.
#[derive(Clone, Copy)]
struct Home {
    entry: EntryId,
    place: usize,
}

pub(crate) struct Registry {
    /// For each member, or `None` while it is pending.
    homes: Slots<Option<Home>>,
    /// Who describes each address. Debuggers go wrong where two descriptions overlap.
    owners: RangeMap<MemberId>,
    /// The ranges of a single byte: the only ones that can start right before another.
    single_bytes: BTreeSet<Address>,
    entries: Entries,
    arriving: BTreeMap<MemberId, Content>,
    arriving_bytes: usize,
    leaving: Vec<(MemberId, Release)>,
    postponed: BTreeMap<EntryId, Postponed>,
    /// For members that every debugger has forgotten.
    due: Vec<Release>,
    compaction: bool,
    symbolizers: Symbolizers,
    perf: Perf,
    index: Option<Index>,
}

impl Registry {
    pub(crate) const fn new() -> Self {
        Self {
            homes: Slots::new(),
            owners: RangeMap::new(),
            single_bytes: BTreeSet::new(),
            entries: Entries::new(),
            arriving: BTreeMap::new(),
            arriving_bytes: 0,
            leaving: Vec::new(),
            postponed: BTreeMap::new(),
            due: Vec::new(),
            compaction: true,
            symbolizers: Symbolizers::new(),
            perf: Perf::new(),
            index: None,
        }
    }

    /// Releases come back only if the caller has reused memory without waiting for them.
    pub(crate) fn add(
        &mut self,
        content: Content,
        when: AutoRegister,
    ) -> Result<(MemberId, Vec<Release>), Error> {
        let has_evicted = self.evict(content.regions());
        let id = self.claim(content.regions())?;
        if self.perf.is_enabled() || self.index.is_some() {
            let symbolizer = content.symbolizer();
            self.perf.report(&symbolizer, &|range| self.owners.is_vacant(range));
            self.index.iter_mut().for_each(|index| index.add(&symbolizer, content.regions()));
        }
        match when {
            AutoRegister::On => self.publish([(id, content)]),
            AutoRegister::Off => {
                self.arriving_bytes += content.size();
                self.arriving.insert(id, content);
            }
        }
        Ok((id, if has_evicted { mem::take(&mut self.due) } else { Vec::new() }))
    }

    /// Removes a member, and returns the releases that are due.
    pub(crate) fn remove(
        &mut self,
        id: MemberId,
        when: AutoRegister,
        release: Release,
    ) -> Vec<Release> {
        if let Some(content) = self.arriving.remove(&id) {
            self.arriving_bytes -= content.size();
            self.symbolizers.take(id);
            self.index.iter_mut().for_each(|index| index.remove(content.regions()));
            self.forget(id, content.regions());
            vec![release]
        } else if when == AutoRegister::On {
            self.withdraw([(id, release)]);
            mem::take(&mut self.due)
        } else {
            self.leaving.push((id, release));
            Vec::new()
        }
    }

    pub(crate) fn flush(&mut self) -> Vec<Release> {
        let _span = tracing::debug_span!("flush").entered();
        let leaving = mem::take(&mut self.leaving);
        self.withdraw(leaving);
        if !self.arriving.is_empty() {
            self.arriving_bytes = 0;
            let arriving = mem::take(&mut self.arriving);
            self.publish(arriving);
        }
        mem::take(&mut self.due)
    }

    /// Gives a new member all of `regions`, or none.
    fn claim(&mut self, regions: &[Region]) -> Result<MemberId, Error> {
        for Region { range, .. } in regions {
            if let Some((registered, _)) = self.owners.overlapping(range).next() {
                return Err(Error::Overlap { new: range.clone(), registered });
            }
        }
        let id = MemberId(self.homes.insert(None));
        for Region { range, .. } in regions {
            self.owners.insert(range.clone(), id);
            self.single_bytes.extend((range.end.0 - range.start.0 == 1).then_some(range.start));
        }
        Ok(id)
    }

    /// Frees a member's name and `regions` for other code.
    fn forget(&mut self, id: MemberId, regions: &[Region]) {
        self.homes.remove(id.0);
        for Region { range, .. } in regions {
            self.owners.remove(range.start);
            self.single_bytes.remove(&range.start);
        }
    }

    /// Lists all objects as one entry, and each image as one.
    fn publish(&mut self, contents: impl IntoIterator<Item = (MemberId, Content)>) {
        let debugger = Debugger::attached(&self.entries.list);
        let debugger = debugger.as_ref();
        self.catch_up(debugger);
        // Merging comes first and so leaves the newest entry alone, which is the likeliest to go.
        if self.compaction && debugger.is_none() {
            self.compact();
        }
        let contents = contents.into_iter();
        let mut members = Vec::with_capacity(contents.size_hint().0);
        for (id, content) in contents {
            content.regions().iter().for_each(|region| self.uncover(region.range.start, debugger));
            match content {
                Content::Object(object) => members.push(Member::new(id, object, debugger)),
                Content::Image(file) => {
                    let entry =
                        self.entries.add(Packed { file, members: Vec::new() }, Origin::Whole);
                    self.homes[id.0] = Some(Home { entry, place: 0 });
                }
            }
        }
        self.entries.schedule.earn(member::weight(&members));
        for packed in packing::pack(members, &|gap| self.may_span(&gap, debugger)) {
            let entry = self.entries.add(packed, Origin::Whole);
            self.move_in(entry);
        }
    }

    /// Merges the entries of a full tier.
    fn compact(&mut self) {
        let due = self.entries.schedule.take_due(2);
        if due.is_empty() {
            return;
        }
        let _span = tracing::debug_span!("compact", entries = due.len()).entered();
        let count = due.iter().map(|&id| self.entries[id].members.len()).sum();
        let mut members = Vec::with_capacity(count);
        due.iter().for_each(|&id| members.append(&mut self.entries[id].members));
        let new = packing::pack(members, &|gap| self.may_span(&gap, None));
        if !self.entries.list.is_watched() {
            let old = due.into_iter().map(|id| self.entries.take(id).0).collect();
            return self.replace(old, new, Origin::Whole);
        }
        // A debugger has attached meanwhile, and has read the old entries.
        for member in new.into_iter().flat_map(|packed| packed.members) {
            if let Some(Home { entry, .. }) = self.homes[member.id.0] {
                self.entries[entry].members.push(member);
            }
        }
    }

    /// Whether one section may cover both sides of `gap`. New code there has the entry rewritten,
    /// which a debugger is spared.
    fn may_span(&self, gap: &Range<Address>, debugger: Option<&Debugger>) -> bool {
        (debugger.is_none() || gap.end.0 - gap.start.0 < PADDING) && self.owners.is_vacant(gap)
    }

    fn replace(&mut self, old: Vec<Outgoing>, new: Vec<Packed>, origin: Origin) {
        let is_taken = |start| self.single_bytes.contains(&start);
        for entry in self.entries.replace(old, new, origin, is_taken) {
            self.move_in(entry);
        }
    }

    fn move_in(&mut self, entry: EntryId) {
        for (place, member) in self.entries[entry].members.iter().enumerate() {
            self.homes[member.id.0] = Some(Home { entry, place });
        }
    }

    pub(crate) fn set_compaction(&mut self, enabled: bool) {
        self.compaction = enabled;
    }

    pub(crate) fn share(&mut self, interface: Interface, with_lock: WithLock) -> Result<(), Error> {
        if self.entries.len() > 0 {
            return Err(Error::DescriptorInUse);
        }
        self.entries.list.share(interface, with_lock);
        Ok(())
    }

    pub(crate) fn list(&mut self) -> &mut List {
        &mut self.entries.list
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let members = self.postponed.keys().flat_map(|&entry| &self.entries[entry].members);
        let postponed = members.filter(|member| member.status == Status::Unregistered).count();
        Statistics {
            rendezvous: self.entries.list.rendezvous_count(),
            registrations: self.homes.len() - self.leaving.len() - postponed,
            entries: self.entries.len(),
            pending: self.arriving.len() + self.leaving.len(),
            bytes: self.entries.bytes() + self.arriving_bytes,
            unwind_tables: 0,
        }
    }

    /// Only the member at `address` is parsed, however many share its entry.
    pub(crate) fn symbolize(&mut self, address: Address) -> Vec<Frame> {
        let Some(&id) = self.owners.get(address) else { return Vec::new() };
        let Some(Home { entry, place }) = self.homes[id.0] else {
            let content = &self.arriving[&id];
            return self
                .symbolizers
                .get(id, content.size(), || content.symbolizer())
                .frames(address);
        };
        let (entry, symbolizers) = (&self.entries[entry], &mut self.symbolizers);
        let symbolizer = match &entry.members[..] {
            [] | [_] => {
                symbolizers.get(id, entry.file().bytes().len(), || Symbolizer::new(entry.file()))
            }
            members if members[place].has_left() => return Vec::new(),
            members => {
                let object = &members[place].object;
                symbolizers.get(id, object.size(), || Symbolizer::new(&object.to_elf()))
            }
        };
        symbolizer.frames(address)
    }

    pub(crate) fn enable_perf(&mut self, format: PerfFormat) -> Result<(), Error> {
        let listed = self.entries.iter().map(|entry| Symbolizer::new(entry.file()));
        let registered = listed.chain(self.arriving.values().map(Content::symbolizer));
        self.perf.enable(format, registered, &|range| self.owners.is_vacant(range))
    }

    pub(crate) fn enable_lookup(&mut self) {
        self.index.get_or_insert_with(|| {
            let mut index = Index::default();
            for entry in self.entries.iter() {
                index.add(&Symbolizer::new(entry.file()), entry.claimed());
            }
            self.arriving.values().for_each(|it| index.add(&it.symbolizer(), it.regions()));
            index
        });
    }
}
