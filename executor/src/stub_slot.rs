//! A replaceable function's stub, and the versions that it could lead to.
//!
//! Switching is one aligned store to the word that the stub jumps through, so a thread gets either
//! version whole, and no code is ever rewritten.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};

use jitscope_rpc_schema::{ExecutorAddr, ModuleId};

use crate::lock;
use crate::memory::Memory;

/// `M` is what keeps a version's code loaded.
pub(crate) struct StubSlot<M> {
    memory: Arc<Memory>,
    slot: ExecutorAddr,
    versions: Mutex<BTreeMap<Rank, (ExecutorAddr, Weak<M>)>>,
}

/// The highest is in use. A version that was withdrawn still serves while no other is left, since
/// destructors may have yet to run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Withdrawn(ModuleId),
    Offered(ModuleId),
}

impl<M> StubSlot<M> {
    /// Fails unless `slot` is a word of `memory` that can be written.
    pub(crate) fn new(memory: Arc<Memory>, slot: ExecutorAddr) -> Option<Self> {
        memory.slot(slot)?;
        Some(Self { memory, slot, versions: Mutex::default() })
    }

    /// Says whether this is the module's first offer.
    pub(crate) fn offer(&self, id: ModuleId, module: &Arc<M>, function: ExecutorAddr) -> bool {
        let version = (function, Arc::downgrade(module));
        self.change(|versions| versions.insert(Rank::Offered(id), version).is_none())
    }

    pub(crate) fn withdraw(&self, id: ModuleId) {
        self.change(|versions| {
            let version = versions.remove(&Rank::Offered(id));
            versions.extend(version.map(|version| (Rank::Withdrawn(id), version)));
        });
    }

    /// The module's code is about to go.
    pub(crate) fn forget(&self, id: ModuleId) {
        self.change(|versions| {
            versions.remove(&Rank::Offered(id));
            versions.remove(&Rank::Withdrawn(id));
        });
    }

    /// The version in use, with what keeps it loaded.
    pub(crate) fn current(&self) -> Option<(ExecutorAddr, Arc<M>)> {
        let versions = lock(&self.versions);
        let (function, module) = versions.values().next_back()?;
        Some((*function, module.upgrade()?))
    }

    fn change<T>(
        &self,
        change: impl FnOnce(&mut BTreeMap<Rank, (ExecutorAddr, Weak<M>)>) -> T,
    ) -> T {
        let mut versions = lock(&self.versions);
        let result = change(&mut versions);
        // With none, a stale pointer faults rather than run whatever has taken the code's place.
        let function = versions.values().next_back().map_or(0, |(function, _)| function.0);
        self.memory.slot(self.slot).inspect(|word| word.store(function, Ordering::Release));
        result
    }
}
