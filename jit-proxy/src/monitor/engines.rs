//! The JIT engines in one program, and what changes on their lists.

use jitscope_debug_target::Address;
use jitscope_inspect::Memory;
use jitscope_inspect::process::LoadedFile;
use jitscope_inspect::sources::jit::{self, Engine};

use super::tracker::{Change, Tracker};
use crate::loaded_files::LoadedFiles;

/// A rendezvous and its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub(crate) rendezvous: Address,
    pub(crate) descriptor: Address,
}

#[derive(Clone, Default)]
pub struct Engines {
    trackers: Vec<Tracker>,
    /// For their owner to take.
    pub changes: Vec<(Engine, Change)>,
}

impl Engines {
    pub(crate) fn interfaces(&self) -> impl Iterator<Item = Interface> {
        self.trackers
            .iter()
            .map(|it| Interface { rendezvous: it.rendezvous, descriptor: it.engine.descriptor })
    }

    /// The descriptor that the callers of `rendezvous` use, which the loader may have taken from
    /// another file.
    pub(crate) fn descriptor_for(
        &self,
        memory: &dyn Memory,
        rendezvous: Address,
    ) -> Option<Address> {
        let own = self.trackers.iter().find(|tracker| tracker.rendezvous == rendezvous)?;
        let bound = own.slot.and_then(|slot| memory.words(slot).ok()).map(|[word]| Address(word));
        let mut descriptors = self.interfaces().map(|interface| interface.descriptor);
        Some(descriptors.find(|&it| Some(it) == bound).unwrap_or(own.engine.descriptor))
    }

    /// A thread is at `address`, which may be a rendezvous.
    pub(crate) fn hit(&mut self, memory: &dyn Memory, address: Address) {
        if let Some(descriptor) = self.descriptor_for(memory, address)
            && let Some(tracker) =
                self.trackers.iter_mut().find(|it| it.engine.descriptor == descriptor)
        {
            let changes = tracker.changes(memory).into_iter();
            self.changes.extend(changes.map(|change| (tracker.engine.clone(), change)));
        }
    }

    /// `added` are those of `files` that are new.
    pub(crate) fn files_changed(
        &mut self,
        memory: &dyn Memory,
        files: &LoadedFiles,
        added: &[LoadedFile],
    ) {
        let found: Vec<_> = added.iter().flat_map(|file| Tracker::all_in(file, memory)).collect();
        let is_gone = |it: &mut Tracker| {
            let is_replaced = found.iter().any(|new| new.rendezvous == it.rendezvous);
            is_replaced || files.symbols(jit::RENDEZVOUS).all(|address| address != it.rendezvous)
        };
        for gone in self.trackers.extract_if(.., is_gone) {
            let unlisted = gone.entries().map(|(address, _)| Change::Unlisted(address));
            self.changes.extend(unlisted.map(|change| (gone.engine.clone(), change)));
        }
        for tracker in found {
            let added = tracker.entries().map(|(at, entry)| Change::Added(at, entry));
            self.changes.extend(added.map(|change| (tracker.engine.clone(), change)));
            self.trackers.push(tracker);
        }
    }

    pub(crate) fn take_changes(&mut self) -> Vec<Change> {
        self.changes.drain(..).map(|(_, change)| change).collect()
    }
}
