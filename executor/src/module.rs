//! A loaded module, and the order in which it is taken apart.
//!
//! Whoever needs a module holds an `Arc` of it: its session, a call into it, a module that links
//! against it, a thread with one of its destructors to run. The last to let go unloads it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use jitscope_jit_runtime::{AutoRegister, Registration, UnwindTable};
use jitscope_rpc_schema::{ExecutorAddr, ModuleId, Route, Segment};

use crate::controller::Controller;
use crate::error::RequestError;
use crate::memory::Memory;
use crate::native::Trust;
use crate::patches::Patches;
use crate::stub_slot::StubSlot;
use crate::{lock, tls};

/// Every segment in the process, by its start. Linked code that calls back brings only an address.
static SEGMENTS: Mutex<BTreeMap<ExecutorAddr, Owner>> = Mutex::new(BTreeMap::new());

type Owner = (Weak<Module>, Weak<Memory>);

pub(crate) struct Module {
    pub(crate) id: ModuleId,
    pub(crate) trust: Trust,
    pub(crate) controller: Arc<Controller>,
    state: Mutex<ModuleState>,
}

#[derive(Default)]
struct ModuleState {
    links: Vec<Link>,
    uses: Vec<Arc<Module>>,
    /// The slots of the module's own stubs, by the stub.
    stub_slots: BTreeMap<ExecutorAddr, Arc<StubSlot<Module>>>,
    /// The slots that have a version in this module.
    offers: Vec<Arc<StubSlot<Module>>>,
    /// How debuggers are to hear of the unloading.
    on_unload: AutoRegister,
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
    Restore(#[expect(dead_code, reason = "dropping it does the work")] Patches),
}

impl Module {
    pub(crate) fn new(id: ModuleId, trust: Trust, controller: Arc<Controller>) -> Arc<Self> {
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

    /// The code that a call of `function` runs, and what keeps that loaded meanwhile.
    pub(crate) fn pin(
        function: ExecutorAddr,
    ) -> Result<(ExecutorAddr, Option<Arc<Self>>), RequestError> {
        let module = Self::at(function);
        let stub_slot =
            module.as_ref().and_then(|it| lock(&it.state).stub_slots.get(&function).cloned());
        let Some(stub_slot) = stub_slot else { return Ok((function, module)) };
        let (code, version) = stub_slot.current().ok_or(RequestError::NoVersion(function))?;
        Ok((code, Some(version)))
    }

    /// The slot of one of the module's stubs, which lies in `memory`.
    pub(crate) fn stub_slot(
        &self,
        memory: Arc<Memory>,
        route: &Route,
    ) -> Option<Arc<StubSlot<Self>>> {
        let new = Arc::new(StubSlot::new(memory, route.slot)?);
        Some(Arc::clone(lock(&self.state).stub_slots.entry(route.stub).or_insert(new)))
    }

    pub(crate) fn offer(self: &Arc<Self>, stub_slot: Arc<StubSlot<Self>>, function: ExecutorAddr) {
        if stub_slot.offer(self.id, self, function) {
            lock(&self.state).offers.push(stub_slot);
        }
    }

    pub(crate) fn is_replaceable(&self) -> bool {
        !lock(&self.state).offers.is_empty()
    }

    /// Lets stubs go back to other versions, and chooses how debuggers hear of the unloading,
    /// whenever that comes.
    pub(crate) fn withdraw(&self, auto_register: AutoRegister) {
        let mut state = lock(&self.state);
        state.on_unload = auto_register;
        state.offers.iter().for_each(|stub_slot| stub_slot.withdraw(self.id));
    }

    /// Takes the module from debuggers ahead of the rest of the unloading.
    pub(crate) fn unregister(&self, auto_register: AutoRegister) {
        lock(&self.state).links.iter_mut().for_each(|link| link.unregister(auto_register));
    }

    /// Each handler runs once, however often this is called.
    pub(crate) fn run_exit_handlers(&self) {
        let handle =
            |undo: &Undo| if let Undo::RunExitHandlers(it) = undo { Some(*it) } else { None };
        let state = lock(&self.state);
        let handles: Vec<_> =
            state.links.iter().rev().flat_map(|link| &link.undo).filter_map(handle).collect();
        drop(state);
        handles.into_iter().for_each(|dso_handle| self.trust.run_exit_handlers(dso_handle));
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // A destructor may call into any of the links, so all run before anything else goes.
        self.run_exit_handlers();
        let ModuleState { mut links, uses, offers, on_unload, .. } =
            std::mem::take(&mut *lock(&self.state));
        offers.iter().for_each(|stub_slot| stub_slot.forget(self.id));
        while let Some(link) = links.pop() {
            let mut segments = lock(&SEGMENTS);
            link.starts().for_each(|start| drop(segments.remove(&start)));
            drop(segments);
            link.release(on_unload);
        }
        drop(uses);
    }
}

impl Link {
    fn starts(&self) -> impl Iterator<Item = ExecutorAddr> {
        let ranges = Segment::ALL.map(|segment| self.memory.range(segment));
        ranges.into_iter().filter(|range| !range.is_empty()).map(|range| range.start)
    }

    /// Undoes the actions, last first.
    pub(crate) fn release(mut self, auto_register: AutoRegister) {
        while let Some(undo) = self.undo.pop() {
            undo.run(&self.memory, auto_register);
        }
    }

    fn unregister(&mut self, auto_register: AutoRegister) {
        let registrations = self.undo.extract_if(.., |undo| matches!(undo, Undo::Unregister(_)));
        registrations.for_each(|undo| undo.run(&self.memory, auto_register));
    }
}

impl Undo {
    /// `memory` stays until no debugger has it described.
    fn run(self, memory: &Arc<Memory>, auto_register: AutoRegister) {
        if let Self::Unregister(registration) = self {
            let memory = Arc::clone(memory);
            registration.unregister(auto_register, move || drop(memory));
        }
    }
}
