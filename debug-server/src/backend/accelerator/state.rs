//! One inferior's GPU runtimes, code objects and events.
//!
//! The plug-ins write here from the server's event loop, and each accelerator target reads from a
//! thread of its own.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::{fmt, io};

use jitscope_inspect::Budget;
use jitscope_inspect::sources::{Findings, Origin, Source};

use super::bell::Bell;
use crate::ids::{Address, Pid};

/// How many events wait for someone to ask. Beyond that the oldest go.
const MAX_EVENTS: usize = 10_000;

/// Names one load, among those of one inferior.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LoadId(pub(crate) u64);

/// What a program handed to a runtime in one go: an image, or a container of them.
pub(crate) struct CodeObject {
    pub(crate) id: LoadId,
    pub(super) plugin: &'static str,
    pub(super) source: Source,
    findings: OnceLock<Findings>,
}

impl CodeObject {
    /// Unpacked only when someone looks, since a large program registers gigabytes as it starts.
    pub(crate) fn findings(&self) -> &Findings {
        self.findings.get_or_init(|| {
            let mut findings = Findings::default();
            findings.unpack(&self.source, &mut Budget::default());
            findings
        })
    }

    fn label(&self) -> Label {
        Label { id: self.id, origin: self.source.origin.clone(), bias: self.source.bias }
    }
}

/// What an event remembers of a code object.
pub(crate) struct Label {
    pub(crate) id: LoadId,
    origin: Origin,
    bias: Option<Address>,
}

pub(crate) enum Happening {
    Started,
    Loaded(Label),
    Unloaded(Label),
    Stopped,
}

pub(crate) struct Event {
    pub(crate) plugin: &'static str,
    pub(crate) happening: Happening,
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, label) = match &self.happening {
            Happening::Started => return write!(out, "{} started", self.plugin),
            Happening::Stopped => return write!(out, "{} stopped", self.plugin),
            Happening::Loaded(label) => ("loaded", label),
            Happening::Unloaded(label) => ("unloaded", label),
        };
        let address = label.bias.map(|bias| format!("{bias} ")).unwrap_or_default();
        write!(out, "{} {verb} {address}{}", self.plugin, label.origin)
    }
}

#[derive(Default)]
struct State {
    running: BTreeSet<&'static str>,
    loaded: BTreeMap<LoadId, Arc<CodeObject>>,
    last_id: LoadId,
    events: VecDeque<Event>,
    lost_events: usize,
    ended: bool,
    bells: Vec<Weak<Bell>>,
}

impl State {
    fn record(&mut self, plugin: &'static str, happening: Happening) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
            self.lost_events += 1;
        }
        self.events.push_back(Event { plugin, happening });
        self.ring();
    }

    fn ring(&mut self) {
        self.bells.retain(|bell| bell.upgrade().inspect(|bell| bell.ring()).is_some());
    }
}

/// A handle to the state. Clones share it.
#[derive(Clone)]
pub(crate) struct Accelerator {
    pub(super) pid: Pid,
    state: Arc<Mutex<State>>,
}

impl Accelerator {
    pub(super) fn new(pid: Pid) -> Self {
        Self { pid, state: Arc::default() }
    }

    /// A child has its parent's code objects, and none of its events.
    pub(super) fn fork(&self, pid: Pid) -> Self {
        let State { running, loaded, last_id, .. } = &*self.state();
        let (running, loaded, last_id) = (running.clone(), loaded.clone(), *last_id);
        let state = State { running, loaded, last_id, ..State::default() };
        Self { pid, state: Arc::new(Mutex::new(state)) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn start(&self, plugin: &'static str) {
        let mut state = self.state();
        if state.running.insert(plugin) {
            state.record(plugin, Happening::Started);
        }
    }

    pub(super) fn stop(&self, plugin: &'static str) {
        let mut state = self.state();
        if state.running.remove(plugin) {
            state.record(plugin, Happening::Stopped);
        }
    }

    /// A load shows that the runtime has started, if nothing did before.
    pub(super) fn load(&self, plugin: &'static str, source: Source) -> LoadId {
        self.start(plugin);
        let mut state = self.state();
        state.last_id.0 += 1;
        let id = state.last_id;
        let object = CodeObject { id, plugin, source, findings: OnceLock::new() };
        state.record(plugin, Happening::Loaded(object.label()));
        state.loaded.insert(id, Arc::new(object));
        id
    }

    pub(super) fn unload(&self, id: LoadId) {
        let mut state = self.state();
        if let Some(object) = state.loaded.remove(&id) {
            state.record(object.plugin, Happening::Unloaded(object.label()));
        }
    }

    /// The program has exited, been replaced or been detached.
    pub(crate) fn end(&self) {
        let mut state = self.state();
        state.ended = true;
        state.ring();
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state().ended
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.state().running.is_empty()
    }

    pub(crate) fn object(&self, id: LoadId) -> Option<Arc<CodeObject>> {
        self.state().loaded.get(&id).cloned()
    }

    /// Oldest first.
    pub(crate) fn loaded(&self) -> Vec<Arc<CodeObject>> {
        self.state().loaded.values().cloned().collect()
    }

    /// Empties the queue. Returns how many events it had lost, and the rest.
    pub(crate) fn take_events(&self) -> (usize, VecDeque<Event>) {
        let mut state = self.state();
        (std::mem::take(&mut state.lost_events), std::mem::take(&mut state.events))
    }

    /// A bell that rings at every change.
    pub(super) fn bell(&self) -> io::Result<Arc<Bell>> {
        let bell = Arc::new(Bell::new()?);
        self.state().bells.push(Arc::downgrade(&bell));
        Ok(bell)
    }
}
