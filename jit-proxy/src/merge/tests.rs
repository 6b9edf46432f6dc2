//! The catalogue against a debugger that only keeps the files it is told of.

use std::collections::{BTreeMap, BTreeSet};

use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::{self as object_file, Elf, RegionKind, Symbolizer};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::catalogue::{Catalogue, Scope};
use super::entry::{Code, Key};
use crate::announcer::Notice;
use jitscope_debug_target::{Address, Tid};

fn start(slot: u64) -> Address {
    Address(0x10_000 + 64 * slot)
}

struct Model {
    catalogue: Catalogue,
    /// The name of the function in each slot of the engine's memory.
    engine: BTreeMap<u64, String>,
    debugger: BTreeMap<Address, Elf>,
    compiled: usize,
    bytes_read: usize,
}

impl Model {
    fn new() -> Self {
        let (engine, debugger) = Default::default();
        Self { catalogue: Catalogue::new(), engine, debugger, compiled: 0, bytes_read: 0 }
    }

    /// Unregisters the code in a slot, or registers some if there is none.
    fn toggle(&mut self, slot: u64) {
        let key = Key::Listed(Address(slot));
        if self.engine.remove(&slot).is_some() {
            self.catalogue.remove(key, &|_| false);
            return;
        }
        self.compiled += 1;
        let (name, at) = (format!("f{}", self.compiled), object_file::Address(start(slot).0));
        let mut image = Builder::new();
        image.region(RegionKind::Code, at..object_file::Address(at.0 + 48));
        image.symbol(name.as_bytes(), at, 48, SymbolKind::Function, Binding::Global);
        let image = image.finish().unwrap().to_elf().bytes().into();
        self.catalogue.add(key, Code::Image(image), false);
        self.engine.insert(slot, name);
    }

    fn announce(&mut self) {
        self.catalogue.plan(Scope::Everything, &|_| false);
        while let Some(notice) = self.catalogue.notices().pop_front() {
            match notice {
                Notice::Unregister(entry) => assert!(self.debugger.remove(&entry).is_some()),
                Notice::Register(entry) => {
                    let file =
                        Elf::parse(self.catalogue.entry_mut(entry).unwrap().bytes()).unwrap();
                    self.bytes_read += file.bytes().len();
                    assert!(self.debugger.insert(entry, file).is_none());
                }
            }
        }
        self.catalogue.sweep();
    }

    fn known(&self) -> BTreeSet<String> {
        let functions = self.debugger.values().flat_map(|file| Symbolizer::new(file).functions());
        functions.map(|function| function.name).collect()
    }

    fn assert_disjoint(&self) {
        let mut sections: Vec<_> = self.debugger.values().flat_map(Elf::regions).collect();
        sections.sort_by_key(|section| section.range.start);
        assert!(sections.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(12), cases: 40, ..Config::default() })]

    #[test]
    fn the_debugger_knows_just_what_is_registered_and_no_sections_overlap(
        rounds in prop::collection::vec(prop::collection::vec(0..60u64, 0..30), 1..12),
    ) {
        let mut model = Model::new();
        for slots in rounds {
            slots.into_iter().for_each(|slot| model.toggle(slot));
            model.announce();
            prop_assert_eq!(model.known(), model.engine.values().cloned().collect());
            model.assert_disjoint();
        }
    }
}

#[test]
fn announcing_each_change_keeps_entries_few_and_reading_near_linear() {
    let mut model = Model::new();
    let mut most = 0;
    for slot in (0..1000).chain((0..1000).map(|it| it * 7 % 1000)) {
        model.toggle(slot);
        model.announce();
        most = most.max(model.debugger.len());
    }
    assert!(model.debugger.is_empty() && most < 200, "{most} entries");
    assert!(model.bytes_read < 2000 * 1000, "{} bytes", model.bytes_read);
}

#[test]
fn an_entry_that_the_debugger_is_in_outlasts_a_neighbour_until_it_is_in_the_way() {
    let mut model = Model::new();
    (0..20).for_each(|slot| model.toggle(slot));
    model.announce();
    model.catalogue.stopped_at(Tid(1), start(3), Address(0x7000));
    model.toggle(4);
    model.announce();
    assert!(model.known().contains("f5") && model.catalogue.is_stale(start(4)));
    model.toggle(4);
    model.announce();
    assert!(!model.known().contains("f5") && !model.catalogue.is_stale(start(4)));
    model.assert_disjoint();
}
