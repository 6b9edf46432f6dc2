//! The code that engines have made, from every source, as of the last two looks.
//!
//! Engines free code and reuse its memory. So an address that was sampled between two looks means one
//! thing or another, by whether it was sampled before or after what changed.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use jitscope_debug_object::image::Image;
use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_object::Address;

use super::unit::{Description, Unit};
use crate::process::{FileMapping, LoadedFile, Program};
use crate::sources::jit::{DESCRIPTOR, RENDEZVOUS};
use crate::sources::jit_list::JitList;
use crate::sources::perf::{RecordId, Sources};

/// When an address was in use, against the changes that the last look found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Before,
    /// Amid several. Code may have come and gone unseen, so memory that is being reused has no name.
    Between,
    After,
}

/// The units from one kind of source. Each replaces those that it overlaps.
#[derive(Default)]
struct Layer {
    live: RangeMap<Rc<Unit>>,
    /// Where each unit's ranges start.
    starts: HashMap<RecordId, Vec<Address>>,
    /// What was live until the last look.
    departed: RangeMap<Rc<Unit>>,
    /// Where anything has ever departed from.
    vacated: RangeMap<()>,
}

impl Layer {
    fn add(&mut self, id: RecordId, code: Vec<Range<Address>>, description: Description) {
        let unit = Rc::new(Unit::new(id, description));
        for range in code.into_iter().filter(|range| !range.is_empty()) {
            let replaced = Vec::from_iter(self.live.overlapping(&range).map(|(_, unit)| unit.id));
            replaced.into_iter().filter(|&other| other != id).for_each(|id| self.remove(id));
            if self.live.is_vacant(&range) {
                self.starts.entry(id).or_default().push(range.start);
                self.live.insert(range, Rc::clone(&unit));
            }
        }
    }

    fn remove(&mut self, id: RecordId) {
        for start in self.starts.remove(&id).unwrap_or_default() {
            let Some((range, unit)) = self.live.take(start) else { continue };
            self.vacated.overwrite(range.clone(), Some(()));
            if self.departed.is_vacant(&range) {
                self.departed.insert(range, unit);
            }
        }
    }

    fn get(&self, address: Address, moment: Moment) -> Option<&Unit> {
        let (live, departed) = (self.live.get(address), self.departed.get(address));
        let unit = match moment {
            Moment::Before => departed.or(live),
            Moment::Between => live.filter(|_| self.vacated.get(address).is_none()),
            Moment::After => live.or(departed),
        };
        unit.map(Rc::as_ref)
    }
}

#[derive(Default)]
pub(super) struct Generated {
    /// Those that have been searched for the symbols of the JIT interface, by their first mapping.
    loaded: HashMap<FileMapping, LoadedFile>,
    /// By descriptor.
    lists: BTreeMap<Address, JitList>,
    sources: Option<Sources>,
    /// Entries, records, and functions without names. An earlier layer knows better.
    layers: [Layer; 3],
}

impl Generated {
    /// Returns the warnings that are new.
    pub(super) fn look(&mut self, program: &dyn Program, has_new_mappings: bool) -> Vec<String> {
        if has_new_mappings {
            self.follow_mappings(program);
        }
        self.layers.iter_mut().for_each(|layer| layer.departed = RangeMap::new());
        let [entries, records, nameless] = &mut self.layers;
        for (&descriptor, list) in &mut self.lists {
            let changes = list.changes(program, descriptor);
            changes.removed.into_iter().for_each(|id| entries.remove(id));
            for (id, image) in changes.added {
                let code = Image::parse(&image).map(|it| it.code()).unwrap_or_default();
                entries.add(id, code, Description::Entry(image));
            }
        }

        let Some(sources) = &mut self.sources else { return Vec::new() };
        let look = sources.look(program, has_new_mappings, |record, _| Some(record.clone()));
        for id in look.removed {
            records.remove(id);
            nameless.remove(id);
        }
        for (id, record) in look.recorded.into_iter().chain(look.compiled) {
            records.add(id, vec![record.code.clone()], Description::Record(record.into()));
        }
        for (id, object) in look.found.into_iter().chain(look.registered) {
            let code = object.regions().iter().map(|region| region.range.clone()).collect();
            nameless.add(id, code, Description::Nameless(object.into()));
        }
        look.warnings
    }

    fn follow_mappings(&mut self, program: &dyn Program) {
        let mappings = program.mappings().unwrap_or_default();
        let mut earlier = std::mem::take(&mut self.loaded);
        for (index, mapping) in mappings.iter().enumerate() {
            let read = || LoadedFile::read(program, &mappings, index, &[DESCRIPTOR, RENDEZVOUS]).ok()?;
            if let Some(file) = earlier.remove(mapping).or_else(read) {
                file.symbols(DESCRIPTOR).for_each(|at| _ = self.lists.entry(at).or_default());
                self.loaded.insert(mapping.clone(), file);
            }
        }
        self.sources = self.sources.take().or_else(|| Sources::of(program).ok());
        if let Some(sources) = &mut self.sources {
            sources.follow_mappings(program, mappings);
        }
    }

    /// Those that describe `address`, best first.
    pub(super) fn units(&self, address: Address, moment: Moment) -> impl Iterator<Item = &Unit> {
        self.layers.iter().filter_map(move |layer| layer.get(address, moment))
    }

    /// The functions that announce changes to the lists, if any entry has ever gone.
    pub(super) fn rendezvous_to_watch(&self) -> impl Iterator<Item = Address> {
        let [entries, ..] = &self.layers;
        let files = self.loaded.values().filter(|_| !entries.vacated.is_empty());
        files.flat_map(|file| file.symbols(RENDEZVOUS))
    }

    /// The perf files, if any record has ever been replaced.
    pub(super) fn files_to_watch(&self) -> impl Iterator<Item = &PathBuf> {
        let [_, records, _] = &self.layers;
        self.sources.iter().filter(|_| !records.vacated.is_empty()).flat_map(Sources::paths)
    }
}
