//! A loaded module, and the order in which it is taken apart.
//!
//! Whoever needs a module holds an `Arc` of it: its session, a call into it, a module that links
//! against it, a thread with one of its destructors to run. The last to let go unloads it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use jitscope_jit_runtime::{AutoRegister, Registration, UnwindTable};
use jitscope_rpc_schema::{Callback, ExecutorAddr, ModuleId, Segment, Service};

use crate::interpose::Interposition;
use crate::memory::Memory;
use crate::native::Trust;
use crate::{lock, tls};

/// Every segment in the process, by its start. Linked code that calls back brings only an address.
static SEGMENTS: Mutex<BTreeMap<ExecutorAddr, Owner>> = Mutex::new(BTreeMap::new());

type Owner = (Weak<Module>, Weak<Memory>);

pub(crate) struct Module {
    pub(crate) id: ModuleId,
    pub(crate) trust: Trust,
    pub(crate) controller: Option<Weak<dyn Service<Callback>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    links: Vec<Link>,
    uses: Vec<Arc<Module>>,
    /// How debuggers are to hear of the unloading.
    farewell: AutoRegister,
}

/// One commit: its memory, and the second halves of its actions.
pub(crate) struct Link {
    pub(crate) memory: Arc<Memory>,
    pub(crate) _tls: Option<tls::Storage>,
    pub(crate) undo: Vec<Undo>,
}

pub(crate) enum Undo {
    Unregister(Registration),
    Deregister(#[expect(dead_code, reason = "dropping it does the work")] UnwindTable),
    RunExitHandlers(ExecutorAddr),
    Restore(#[expect(dead_code, reason = "dropping it does the work")] Interposition),
}

impl Module {
    pub(crate) fn new(
        id: ModuleId,
        trust: Trust,
        controller: Option<Weak<dyn Service<Callback>>>,
    ) -> Arc<Self> {
        Arc::new(Self { id, trust, controller, state: Mutex::default() })
    }

    /// The module that has `address`, in any session.
    pub(crate) fn at(address: ExecutorAddr) -> Option<Arc<Self>> {
        Self::with_memory_at(address).map(|(module, _)| module)
    }

    pub(crate) fn with_memory_at(address: ExecutorAddr) -> Option<(Arc<Self>, Arc<Memory>)> {
        let (module, memory) = lock(&SEGMENTS).range(..=address).next_back()?.1.clone();
        let memory = memory.upgrade()?;
        Segment::ALL.into_iter().find(|&segment| memory.holds(segment, address, 1))?;
        Some((module.upgrade()?, memory))
    }

    pub(crate) fn add(self: &Arc<Self>, link: Link, uses: Vec<Arc<Self>>) {
        let owner = || (Arc::downgrade(self), Arc::downgrade(&link.memory));
        lock(&SEGMENTS).extend(link.starts().map(|start| (start, owner())));
        let mut state = lock(&self.state);
        // Most modules have one link, and there may be a great many modules.
        if state.links.is_empty() {
            state.links.reserve_exact(1);
        }
        state.links.push(link);
        state.uses.extend(uses);
    }

    /// Chooses how debuggers hear of the unloading, whenever that comes.
    pub(crate) fn set_farewell(&self, auto_register: AutoRegister) {
        lock(&self.state).farewell = auto_register;
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let State { mut links, uses, farewell } = std::mem::take(&mut *lock(&self.state));
        // A destructor may call into any of the links, so all run before anything else goes.
        for undo in links.iter().rev().flat_map(|link| &link.undo) {
            if let Undo::RunExitHandlers(dso_handle) = *undo {
                self.trust.run_exit_handlers(dso_handle);
            }
        }
        while let Some(link) = links.pop() {
            let mut segments = lock(&SEGMENTS);
            link.starts().for_each(|start| drop(segments.remove(&start)));
            drop(segments);
            link.release(farewell);
        }
        drop(uses);
    }
}

impl Link {
    fn starts(&self) -> impl Iterator<Item = ExecutorAddr> {
        let ranges = Segment::ALL.map(|segment| self.memory.range(segment));
        ranges.into_iter().filter(|range| !range.is_empty()).map(|range| range.start)
    }

    /// Undoes the registrations, last first. The memory goes once no debugger has it described.
    pub(crate) fn release(mut self, auto_register: AutoRegister) {
        while let Some(undo) = self.undo.pop() {
            if let Undo::Unregister(registration) = undo {
                let memory = Arc::clone(&self.memory);
                registration.unregister(auto_register, move || drop(memory));
            }
        }
    }
}
