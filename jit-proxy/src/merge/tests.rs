//! The catalogue against a debugger that only keeps the files it is told of.

use std::collections::{BTreeMap, BTreeSet};

use jitscope_debug_object::described::Function;
use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::{Elf, RegionKind, Symbolizer};
use jitscope_debug_target::{Address, Client, Tid};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::catalogue::{Catalogue, Usage};
use super::entry::{Code, Entry, Id, Member};
use super::stacks::Stack;
use crate::announcer::Notice;

fn start(slot: u64) -> Address {
    Address(0x10_000 + 64 * slot)
}

#[derive(Default)]
struct Used {
    stacks: Vec<Stack>,
    breakpoints: BTreeSet<Address>,
    is_pinned: bool,
}

impl Usage for Used {
    fn stacks(&self) -> &[Stack] {
        &self.stacks
    }

    fn holds_breakpoint(&self, member: &Member) -> bool {
        member.ranges().any(|range| self.breakpoints.range(range).next().is_some())
    }

    fn is_pinned(&self, _: Address, _: &Entry) -> bool {
        self.is_pinned
    }

    fn gives_up(&self, _: Address, _: &Entry) -> bool {
        false
    }
}

struct Model {
    catalogue: Catalogue,
    client: Client,
    used: Used,
    /// The function in each slot of the engine's memory. Its name is `f` and its id.
    engine: BTreeMap<u64, Id>,
    debugger: BTreeMap<Address, Elf>,
    compiled: u64,
    bytes_read: usize,
}

impl Model {
    fn new(client: Client) -> Self {
        let (used, engine, debugger, compiled, bytes_read) = Default::default();
        Self {
            catalogue: Catalogue::default(),
            client,
            used,
            engine,
            debugger,
            compiled,
            bytes_read,
        }
    }

    /// Unregisters the code in a slot, or registers some if there is none.
    fn toggle(&mut self, slot: u64) {
        if let Some(id) = self.engine.remove(&slot) {
            return self.catalogue.remove(id);
        }
        self.compiled += 1;
        let (id, at) = (Id(self.compiled), start(slot));
        let mut image = Builder::new();
        image.region(RegionKind::Code, at..at + 48);
        image.symbol(
            format!("f{}", id.0).as_bytes(),
            at,
            48,
            SymbolKind::Function,
            Binding::Global,
        );
        self.catalogue.add(id, Code::Image(image.finish().unwrap().to_elf().bytes().into()));
        self.engine.insert(slot, id);
    }

    fn stop_with(&mut self, returns: Vec<Address>) {
        self.used.stacks = vec![Stack { tid: Tid(1), pc: Address(1), near: Vec::new(), returns }];
    }

    /// Returns where new code lies in an entry that had to stay.
    fn announce(&mut self) -> Option<Address> {
        let kept =
            if self.client == Client::Gdb { &self.known() & &self.registered() } else { [].into() };
        let intruder = self.catalogue.plan(&self.used, true);
        self.catalogue.list.commit(self.client);
        while let Some(notice) = self.catalogue.list.notices.pop_front() {
            match notice {
                Notice::Unregister(entry) => assert!(self.debugger.remove(&entry).is_some()),
                Notice::Register(entry) => {
                    let mut bytes = vec![0; self.catalogue.list.rest_of_entry(entry)];
                    self.catalogue.list.read(entry, &mut bytes);
                    let size = u64::from_le_bytes(bytes.as_chunks().0[3]) as usize;
                    self.bytes_read += size;
                    let (bytes, empty) =
                        (&bytes[Entry::FILE_OFFSET as usize..][..size], Elf::empty());
                    let file =
                        if bytes == empty.bytes() { empty } else { Elf::parse(bytes).unwrap() };
                    assert!(self.debugger.insert(entry, file).is_none());
                    assert!(
                        kept.is_empty() || self.known().is_superset(&kept),
                        "gdb would disable a breakpoint"
                    );
                    assert!(self.client == Client::Gdb || intruder.is_some() || self.is_disjoint());
                }
            }
        }
        self.catalogue.list.sweep();
        intruder
    }

    fn registered(&self) -> BTreeSet<String> {
        self.engine.values().map(|id| format!("f{}", id.0)).collect()
    }

    fn known(&self) -> BTreeSet<String> {
        let functions = self.debugger.values().flat_map(|file| Symbolizer::new(file).functions());
        functions.map(|function| function.name).collect()
    }

    /// The entry that has the code in a slot and no other.
    fn own_entry(&self, slot: u64) -> Option<Address> {
        let is_own = |file: &Elf| matches!(file.regions(), [only] if only.range == (start(slot)..start(slot) + 48));
        self.debugger.iter().find(|(_, file)| is_own(file)).map(|(&address, _)| address)
    }

    fn is_disjoint(&self) -> bool {
        let mut sections: Vec<_> = self.debugger.values().flat_map(Elf::regions).collect();
        sections.sort_by_key(|section| section.range.start);
        sections.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start)
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(12), cases: 40, ..Config::default() })]

    #[test]
    fn the_debugger_knows_just_what_is_registered_and_frames_never_move(
        client in prop::sample::select(&[Client::Gdb, Client::Lldb][..]),
        rounds in prop::collection::vec((prop::collection::vec(0..60u64, 0..30), 0..60u64), 1..12),
    ) {
        let mut model = Model::new(client);
        let mut touched = BTreeMap::new();
        for (slots, frame) in rounds {
            for slot in slots {
                touched.remove(&slot);
                model.toggle(slot);
            }
            model.stop_with(vec![start(frame) + 9]);
            prop_assert_eq!(model.announce(), None);
            prop_assert_eq!(model.known(), model.registered());
            prop_assert!(model.is_disjoint());
            if model.engine.contains_key(&frame) {
                touched.entry(frame).or_insert_with(|| model.own_entry(frame).unwrap());
            }
            for (&slot, &entry) in &touched {
                prop_assert_eq!(model.own_entry(slot), Some(entry));
            }
        }
    }
}

#[test]
fn announcing_each_change_keeps_entries_few_and_reading_near_linear() {
    let mut model = Model::new(Client::Lldb);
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
fn a_table_of_functions_on_the_stack_is_no_frame() {
    let mut model = Model::new(Client::Gdb);
    (0..40).for_each(|slot| model.toggle(slot));
    model.stop_with((0..40).map(start).collect());
    model.announce();
    assert_eq!(model.debugger.len(), 1);
}

#[test]
fn code_with_a_breakpoint_is_moved_only_once() {
    let mut model = Model::new(Client::Gdb);
    (0..40).for_each(|slot| model.toggle(slot));
    model.announce();
    model.used.breakpoints.insert(start(3) + 4);
    let entries = [4, 2, 5].map(|slot| {
        model.toggle(slot);
        model.announce();
        model.own_entry(3).unwrap()
    });
    assert_eq!(entries, [entries[0]; 3]);
}

#[test]
fn a_pinned_entry_outlasts_a_neighbour_and_what_replaces_that() {
    let mut model = Model::new(Client::Gdb);
    (0..20).for_each(|slot| model.toggle(slot));
    model.announce();
    model.used.is_pinned = true;
    model.toggle(4);
    assert_eq!(model.announce(), None);
    assert!(model.known().contains("f5") && model.catalogue.is_stale(start(4)));
    model.toggle(4);
    assert_eq!(model.announce(), Some(start(4)));
    model.used.is_pinned = false;
    assert_eq!(model.announce(), None);
    assert!(model.known() == model.registered() && model.is_disjoint());
}

#[test]
fn unlisted_code_stays_until_its_memory_is_used_again() {
    let mut model = Model::new(Client::Gdb);
    (0..20).for_each(|slot| model.toggle(slot));
    let id = model.engine.remove(&4).unwrap();
    model.catalogue.unlist(id);
    model.announce();
    assert!(model.known().contains("f5"));
    model.toggle(4);
    model.announce();
    assert_eq!(model.known(), model.registered());
}

#[test]
fn unwind_rules_alone_give_way_to_any_other_description() {
    let object = |slot, size| Function::new("f", start(slot), size).to_debug_object().unwrap();
    let image = |slot, size| Code::Image(object(slot, size).to_elf().bytes().into());
    let mut catalogue = Catalogue::default();
    // The second overlaps the first, so it is shown as it is.
    let mut ids = (0..).map(Id);
    for code in [image(0, 64), image(0, 128)] {
        catalogue.add(ids.next().unwrap(), code);
    }
    for slot in 0..3 {
        catalogue.add(ids.next().unwrap(), Code::Nameless(object(slot, 16).into()));
    }
    catalogue.plan(&Used::default(), true);
    assert_eq!([2, 3, 4].map(|id| catalogue.member(Id(id)).is_some()), [false, false, true]);

    catalogue.add(Id(5), image(2, 64));
    catalogue.plan(&Used::default(), true);
    assert_eq!([4, 5].map(|id| catalogue.member(Id(id)).is_some()), [false, true]);
}
