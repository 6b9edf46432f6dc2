//! What is registered, what is pending, and which entry holds what.
//!
//! A debugger pays for each entry on the list, and more for each as the list grows, so an entry
//! holds many *members*: all of one flush, or all that compaction has merged. An entry never
//! changes. To add to one or take from it, the registry writes new entries and swaps them in.

mod breakpoints;
mod content;
mod entries;
mod member_id;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use jitscope_debug_object::claims::Claims;
use jitscope_debug_object::tiers::{self, Budget};
use jitscope_debug_object::{Region, Symbolizer, packing};
use slab::Slab;

use self::breakpoints::Memory;
pub(crate) use self::content::Content;
use self::entries::{Entries, EntryId, Member, Outgoing, Packed};
pub(crate) use self::member_id::MemberId;
use crate::arch::PAGE_SIZE;
use crate::descriptor::OtherJit;
use crate::lookup::Index;
use crate::perf::Perf;
use crate::{Address, AutoRegister, Error, Frame, PerfFormat, Statistics};

/// To be called, outside the lock, once no debugger knows a member.
pub(crate) type Release = Box<dyn FnOnce() + Send>;

pub(crate) struct Registry {
    /// For each member, the entry that holds it, or `None` while it is pending.
    homes: Slab<Option<EntryId>>,
    /// Who describes each address. Debuggers go wrong where two descriptions overlap.
    claims: Claims<MemberId>,
    entries: Entries,
    arriving: BTreeMap<MemberId, Content>,
    arriving_bytes: usize,
    leaving: Vec<(MemberId, Release)>,
    compaction: bool,
    budget: Budget,
    perf: Perf,
    index: Option<Index>,
}

impl Registry {
    pub(crate) const fn new() -> Self {
        Self {
            homes: Slab::new(),
            claims: Claims::new(),
            entries: Entries::new(),
            arriving: BTreeMap::new(),
            arriving_bytes: 0,
            leaving: Vec::new(),
            compaction: true,
            budget: Budget::new(),
            perf: Perf::new(),
            index: None,
        }
    }

    pub(crate) fn add(&mut self, content: Content, when: AutoRegister) -> Result<MemberId, Error> {
        let id = MemberId(self.homes.vacant_key());
        for Region { range, .. } in content.regions() {
            if let Some((registered, _)) = self.claims.overlapping(range).next() {
                return Err(Error::Overlap { new: range.clone(), registered });
            }
        }
        content.regions().iter().for_each(|region| self.claims.claim(region.range.clone(), id));
        self.homes.insert(None);
        if self.perf.is_enabled() || self.index.is_some() {
            let symbolizer = content.symbolizer();
            self.perf.report(&symbolizer, &|range| self.claims.is_vacant(range));
            self.index.iter_mut().for_each(|index| index.add(&symbolizer, content.regions()));
        }
        match when {
            AutoRegister::On => self.publish([(id, content)]),
            AutoRegister::Off => {
                self.arriving_bytes += content.size();
                self.arriving.insert(id, content);
            }
        }
        Ok(id)
    }

    /// Removes a member, and hands `release` back unless that has to wait for a flush.
    pub(crate) fn remove(
        &mut self,
        id: MemberId,
        when: AutoRegister,
        release: Release,
    ) -> Option<Release> {
        if let Some(content) = self.arriving.remove(&id) {
            self.arriving_bytes -= content.size();
            self.release(content.regions());
            self.homes.remove(id.0);
        } else if when == AutoRegister::On {
            self.withdraw([id]);
        } else {
            self.leaving.push((id, release));
            return None;
        }
        Some(release)
    }

    pub(crate) fn flush(&mut self) -> Vec<Release> {
        let _span = tracing::debug_span!("flush").entered();
        let (leaving, due): (Vec<_>, _) = mem::take(&mut self.leaving).into_iter().unzip();
        self.withdraw(leaving);
        if !self.arriving.is_empty() {
            self.arriving_bytes = 0;
            let arriving = mem::take(&mut self.arriving);
            self.publish(arriving);
        }
        due
    }

    /// Lists all objects as one entry, and each image as one.
    fn publish(&mut self, contents: impl IntoIterator<Item = (MemberId, Content)>) {
        let memory = Memory::if_debugged(&self.entries.list);
        // Merging comes first and so leaves the newest entry alone, which is the likeliest to go.
        self.compact(memory.as_ref());
        let contents = contents.into_iter();
        let mut members = Vec::with_capacity(contents.size_hint().0);
        for (id, content) in contents {
            content.regions().iter().for_each(|region| self.uncover(region.range.start));
            match content {
                Content::Object(object) => {
                    let untouched =
                        memory.as_ref().map(|memory| memory.fingerprint(object.regions()));
                    members.push(Member { id, object, untouched });
                }
                Content::Image(file) => {
                    self.homes[id.0] = Some(self.entries.add(Packed { file, members: Vec::new() }));
                }
            }
        }
        if !members.is_empty() {
            self.budget.earn(members.iter().map(Member::weight).sum());
            for packed in self.pack([members]) {
                let entry = self.entries.add(packed);
                self.move_in(entry);
            }
        }
    }

    /// Rewrites the entry, if any, that has a section over the gap where new code has landed.
    fn uncover(&mut self, address: Address) {
        let page_before = Address(address.0.saturating_sub(PAGE_SIZE))..address;
        let neighbours = self.claims.overlapping(&page_before).map(|(_, id)| id);
        let neighbour = { neighbours }.find(|id| !self.arriving.contains_key(id));
        let neighbour = neighbour.and_then(|id| self.homes[id.0]);
        if let Some(entry) = neighbour.filter(|&entry| self.entries.get(entry).covers(address)) {
            let (old, members) = self.entries.take(entry);
            let near = members.partition_point(|member| member.object.start() < Some(address));
            self.replace(vec![old], tiers::split(members, near));
        }
    }

    /// Merges the entries of a full tier, apart from those that the user is debugging.
    fn compact(&mut self, memory: Option<&Memory>) {
        let due = self.compaction.then(|| self.entries.due_for_merging(&mut self.budget));
        let Some(mut due) = due.flatten() else { return };
        let _span = tracing::debug_span!("compact", entries = due.len()).entered();
        due.retain(|&id| {
            let is_busy =
                memory.is_some_and(|memory| self.entries.get(id).may_have_breakpoint(memory));
            self.entries.exempt_from_merging(id);
            !is_busy
        });
        if !due.is_empty() {
            let (old, members): (_, Vec<_>) = due.iter().map(|&id| self.entries.take(id)).unzip();
            self.replace(old, [members.into_iter().flatten().collect()]);
        }
    }

    /// Makes the debugger forget listed members, and keeps the others of their entries.
    fn withdraw(&mut self, ids: impl IntoIterator<Item = MemberId>) {
        let mut by_entry: BTreeMap<EntryId, BTreeSet<MemberId>> = BTreeMap::new();
        for id in ids {
            if let Some(entry) = self.homes.remove(id.0) {
                by_entry.entry(entry).or_default().insert(id);
            }
        }
        let had_breakpoints = Memory::if_debugged(&self.entries.list).is_some_and(|memory| {
            by_entry.keys().any(|&id| self.entries.get(id).may_have_breakpoint(&memory))
        });
        for (entry, ids) in by_entry {
            if self.entries.get(entry).members.is_empty() {
                let regions = self.entries.get(entry).file().regions().to_vec();
                self.release(&regions);
            }
            let (old, mut members) = self.entries.take(entry);
            let near = members.iter().position(|member| ids.contains(&member.id)).unwrap_or(0);
            let gone: Vec<_> = members.extract_if(.., |member| ids.contains(&member.id)).collect();
            // The claims go last, so that no new section spans memory that is about to be reused.
            self.replace(vec![old], tiers::split(members, near));
            gone.iter().for_each(|member| self.release(member.object.regions()));
        }
        if had_breakpoints {
            self.entries.refresh_breakpoints();
        }
    }

    /// Frees `regions` for other code.
    fn release(&mut self, regions: &[Region]) {
        regions.iter().for_each(|region| _ = self.claims.release(region.range.start));
        self.index.iter_mut().for_each(|index| index.remove(regions));
    }

    fn pack(&self, groups: impl IntoIterator<Item = Vec<Member>>) -> Vec<Packed> {
        let is_vacant = |gap| self.claims.is_vacant(&gap);
        groups.into_iter().flat_map(|members| packing::pack(members, &is_vacant)).collect()
    }

    fn replace(&mut self, old: Vec<Outgoing>, groups: impl IntoIterator<Item = Vec<Member>>) {
        let new = self.pack(groups);
        for entry in self.entries.replace(old, new, &self.claims) {
            self.move_in(entry);
        }
    }

    fn move_in(&mut self, entry: EntryId) {
        for member in &self.entries.get(entry).members {
            self.homes[member.id.0] = Some(entry);
        }
    }

    pub(crate) fn set_compaction(&mut self, enabled: bool) {
        self.compaction = enabled;
    }

    pub(crate) fn share_with(&mut self, other_jit: OtherJit) -> Result<(), Error> {
        if self.entries.iter().len() > 0 {
            return Err(Error::DescriptorInUse);
        }
        self.entries.list.share_with(other_jit);
        Ok(())
    }

    pub(crate) fn rendezvous_address(&self) -> Address {
        self.entries.list.rendezvous_address()
    }

    pub(crate) fn statistics(&self) -> Statistics {
        Statistics {
            rendezvous: self.entries.list.rendezvous_count(),
            registrations: self.homes.len() - self.leaving.len(),
            entries: self.entries.iter().len(),
            pending: self.arriving.len() + self.leaving.len(),
            bytes: self.entries.bytes() + self.arriving_bytes,
            unwind_tables: 0,
        }
    }

    pub(crate) fn symbolize(&self, address: Address) -> Vec<Frame> {
        let Some(&id) = self.claims.owner(address) else { return Vec::new() };
        match self.homes[id.0] {
            Some(entry) => self.entries.get(entry).symbolizer().frames(address),
            None => self.arriving[&id].symbolizer().frames(address),
        }
    }

    pub(crate) fn enable_perf(&mut self, format: PerfFormat) -> Result<(), Error> {
        let listed = self.entries.iter().map(|entry| Symbolizer::new(entry.file()));
        let registered = listed.chain(self.arriving.values().map(Content::symbolizer));
        self.perf.enable(format, registered, &|range| self.claims.is_vacant(range))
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
