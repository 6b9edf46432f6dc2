//! Working out what changed on a JIT engine's list between one rendezvous and the next.
//!
//! The descriptor names one entry, but others may have come or gone with it. To walk the whole list
//! each time would be quadratic. So a long list is searched only where engines add to it, at the
//! head and beside the named entry, and is walked whole just often enough to keep the cost linear.

use std::collections::HashMap;

use jitscope_inspect::Memory;
use jitscope_inspect::process::{LoadedFile, list};
use jitscope_inspect::sources::jit;
use jitscope_inspect::sources::jit::{Action, CodeEntry, Descriptor, Engine};

use jitscope_debug_target::Address;

/// How many entries a rendezvous may read, on average, in walks of the whole list.
const WALK_ALLOWANCE: usize = 2;
/// A list of up to this many is walked every time.
const SHORT_LIST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added(Address, CodeEntry),
    /// A known entry has been announced, perhaps again. Its image may have been rewritten in place.
    Repeated(Address, CodeEntry),
    /// The engine has announced its removal, whether or not it was still known.
    Removed(Address),
    /// It has gone from the list, or been given another image, without a word.
    Unlisted(Address),
}

#[derive(Clone)]
pub(crate) struct Tracker {
    pub(crate) engine: Engine,
    pub(super) rendezvous: Address,
    /// Where the loader says which descriptor the engine's code uses. It may be another file's.
    pub(super) slot: Option<Address>,
    known: HashMap<Address, CodeEntry>,
    /// What has built up towards the next walk.
    allowance: usize,
}

impl Tracker {
    /// A tracker for each engine in `file`, which knows the entries that are there now.
    pub(super) fn all_in(file: &LoadedFile, memory: &dyn Memory) -> Vec<Self> {
        let pairs = Engine::all_in(file).zip(file.symbols(jit::RENDEZVOUS));
        let slot = file.slot(jit::DESCRIPTOR);
        pairs.map(|(engine, at)| Self { slot, ..Self::new(engine, at, memory) }).collect()
    }

    fn new(engine: Engine, rendezvous: Address, memory: &dyn Memory) -> Self {
        let first =
            Descriptor::read(memory, engine.descriptor).map_or(Address::NULL, |it| it.first);
        let known = list::walk(memory, first).entries.into_iter().collect();
        Self { engine, rendezvous, slot: None, known, allowance: 0 }
    }

    /// By address.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Address, CodeEntry)> + use<> {
        let mut entries: Vec<_> = self.known.iter().map(|(&at, &entry)| (at, entry)).collect();
        entries.sort_by_key(|&(address, _)| address);
        entries.into_iter()
    }

    /// To be called at a rendezvous, when the engine holds its lock and the list stands still.
    pub(super) fn changes(&mut self, memory: &dyn Memory) -> Vec<Change> {
        let Ok(descriptor) = Descriptor::read(memory, self.engine.descriptor) else {
            return Vec::new();
        };
        let Descriptor { action, relevant, first } = descriptor;
        let mut changes = Vec::new();
        // Some engines unlink an entry before they announce that, and some after.
        let leaving = Some(relevant).filter(|_| action == Action::Unregister);

        self.allowance += WALK_ALLOWANCE;
        if action == Action::None || self.allowance.max(SHORT_LIST) >= self.known.len() {
            self.allowance = 0;
            let walk = list::walk::<CodeEntry>(memory, first);
            if walk.faults.is_empty() {
                let listed: HashMap<_, _> = walk.entries.iter().copied().collect();
                let gone = self.known.extract_if(|address, _| !listed.contains_key(address));
                changes.extend(gone.map(|(address, _)| Change::Unlisted(address)));
            }
            for (address, entry) in walk.entries.into_iter().filter(|it| Some(it.0) != leaving) {
                self.note(address, entry, &mut changes);
            }
        } else {
            self.note_run(memory, first, leaving, &mut changes);
        }

        if let Some(address) = leaving {
            self.known.remove(&address);
            changes.push(Change::Removed(address));
        } else if action == Action::Register
            && let Ok(entry) = list::read_aligned::<CodeEntry>(memory, relevant)
        {
            self.note(relevant, entry, &mut changes);
            if !changes.iter().any(|it| matches!(it, Change::Added(added, _) if *added == relevant))
            {
                changes.push(Change::Repeated(relevant, entry));
            }
            self.note_earlier(memory, relevant, entry, &mut changes);
            self.note_run(memory, entry.next, None, &mut changes);
        }
        changes
    }

    /// Notes entries from `address` on, up to one that is known.
    fn note_run(
        &mut self,
        memory: &dyn Memory,
        mut address: Address,
        leaving: Option<Address>,
        changes: &mut Vec<Change>,
    ) {
        while address != Address::NULL
            && Some(address) != leaving
            && let Ok(entry) = list::read_aligned(memory, address)
            && self.note(address, entry, changes)
        {
            address = entry.next;
        }
    }

    /// The same backwards from `entry`, as far as the links agree. Erlang leaves garbage in its head's.
    fn note_earlier(
        &mut self,
        memory: &dyn Memory,
        mut address: Address,
        mut entry: CodeEntry,
        changes: &mut Vec<Change>,
    ) {
        while entry.previous != Address::NULL
            && let Ok(earlier) = list::read_aligned::<CodeEntry>(memory, entry.previous)
            && earlier.next == address
            && self.note(entry.previous, earlier, changes)
        {
            (address, entry) = (entry.previous, earlier);
        }
    }

    /// Says whether the entry is new. A known address with another image has been reused.
    fn note(&mut self, address: Address, entry: CodeEntry, changes: &mut Vec<Change>) -> bool {
        match self.known.insert(address, entry) {
            Some(old) if (old.image, old.size) == (entry.image, entry.size) => return false,
            Some(_) => changes.push(Change::Unlisted(address)),
            None => {}
        }
        changes.push(Change::Added(address, entry));
        true
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeSet;

    use jitscope_inspect::ReadError;

    use super::*;

    /// A descriptor at zero, and entry `n` at `32 * n`.
    #[derive(Default)]
    struct Model {
        list: Vec<u64>,
        /// The action, and the entry that it names.
        head: [u64; 2],
        reads: Cell<usize>,
    }

    impl Memory for Model {
        fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
            self.reads.set(self.reads.get() + 1);
            let at = |index: usize| self.list.get(index).map_or(0, |entry| 32 * entry);
            let words = match self.list.iter().position(|&entry| 32 * entry == address.0) {
                Some(index) => [at(index + 1), at(index.wrapping_sub(1)), address.0, 1],
                None => [1 | self.head[0] << 32, self.head[1], at(0), 0],
            };
            buffer.copy_from_slice(&words.map(u64::to_le_bytes).as_flattened()[..buffer.len()]);
            Ok(())
        }
    }

    impl Model {
        fn tracker(&self) -> Tracker {
            Tracker::new(Engine { file: "".into(), descriptor: Address(0) }, Address(0), self)
        }

        /// The entries that the tracker finds added, and those it finds removed, negated.
        fn announce(&mut self, tracker: &mut Tracker, action: Action, entry: u64) -> BTreeSet<i64> {
            self.head = [action as u64, 32 * entry];
            let number = |change| match change {
                Change::Added(address, _) => Some(address.0 as i64 / 32),
                Change::Repeated(..) => None,
                Change::Removed(address) | Change::Unlisted(address) => {
                    Some(address.0 as i64 / -32)
                }
            };
            tracker.changes(self).into_iter().filter_map(number).collect()
        }
    }

    #[test]
    fn a_batch_is_found_at_either_end_of_a_long_list_whichever_entry_is_named() {
        for (at_head, named) in [true, false].into_iter().flat_map(|it| [1, 2, 3].map(|n| (it, n)))
        {
            let mut model = Model { list: (10..500).collect(), ..Model::default() };
            let mut tracker = model.tracker();
            let place = if at_head { 0 } else { model.list.len() };
            model.list.splice(place..place, [1, 2, 3]);
            assert_eq!(model.announce(&mut tracker, Action::Register, named), [1, 2, 3].into());
            assert_eq!(model.announce(&mut tracker, Action::Register, named), [].into());
        }
    }

    #[test]
    fn a_removal_counts_once_whether_announced_early_late_or_never() {
        let mut model = Model { list: vec![1, 2, 3], ..Model::default() };
        let mut tracker = model.tracker();
        assert_eq!(model.announce(&mut tracker, Action::Unregister, 1), [-1].into());
        model.list.clear();
        assert_eq!(model.announce(&mut tracker, Action::Unregister, 2), [-2, -3].into());
    }

    #[test]
    fn the_reads_grow_linearly_with_the_entries() {
        let mut model = Model::default();
        let mut tracker = model.tracker();
        for entry in 1..=1000 {
            model.list.insert(0, entry);
            assert_eq!(
                model.announce(&mut tracker, Action::Register, entry),
                [entry as i64].into()
            );
        }
        assert!(model.reads.get() < 1000 * (WALK_ALLOWANCE + 8), "{}", model.reads.get());
    }
}
