//! One process's GPU runtimes, code objects and events. The plug-ins write here, and each
//! accelerator target reads.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use jitscope_debug_target::{Address, Pid};
use jitscope_inspect::Budget;
use jitscope_inspect::sources::{Findings, Origin, Source, Stored};

/// How many events wait for someone to ask. Beyond that the oldest go.
const MAX_EVENTS: usize = 10_000;

/// Names one load, among those of one inferior.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoadId(pub u64);

/// What a program handed to a runtime in one go: an image, or a container of them.
pub struct CodeObject {
    pub id: LoadId,
    pub(super) plugin: &'static str,
    pub(super) source: Source,
    findings: OnceLock<Findings>,
}

impl CodeObject {
    /// Unpacked only when someone looks, since a large program registers gigabytes as it starts.
    pub fn findings(&self) -> &Findings {
        self.findings.get_or_init(|| self.unpack())
    }

    /// The same, for one look.
    pub fn unpack(&self) -> Findings {
        let mut findings = Findings::default();
        findings.unpack(&self.source, &mut Budget::default());
        findings
    }

    pub fn is_in_file(&self) -> bool {
        matches!(self.source.bytes, Ok(Stored::InFile(..)))
    }

    fn label(&self) -> Label {
        Label { id: self.id, origin: self.source.origin.clone(), bias: self.source.bias }
    }
}

/// What an event remembers of a code object.
pub struct Label {
    pub id: LoadId,
    origin: Origin,
    bias: Option<Address>,
}

pub enum EventKind {
    Started,
    Loaded(Label),
    Unloaded(Label),
    Stopped,
}

pub struct Event {
    pub plugin: &'static str,
    pub kind: EventKind,
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, label) = match &self.kind {
            EventKind::Started => return write!(out, "{} started", self.plugin),
            EventKind::Stopped => return write!(out, "{} stopped", self.plugin),
            EventKind::Loaded(label) => ("loaded", label),
            EventKind::Unloaded(label) => ("unloaded", label),
        };
        let address = label.bias.map(|bias| format!("{bias} ")).unwrap_or_default();
        write!(out, "{} {verb} {address}{}", self.plugin, label.origin)
    }
}

#[derive(Default)]
struct Runtimes {
    running: BTreeSet<&'static str>,
    loaded: BTreeMap<LoadId, Arc<CodeObject>>,
    last_id: LoadId,
    events: VecDeque<Event>,
    lost_events: usize,
    ended: bool,
}

impl Runtimes {
    fn record(&mut self, plugin: &'static str, kind: EventKind) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
            self.lost_events += 1;
        }
        self.events.push_back(Event { plugin, kind });
    }
}

/// A handle to the state. Clones share it.
#[derive(Clone)]
pub struct Accelerator {
    pub(super) pid: Pid,
    state: Rc<RefCell<Runtimes>>,
}

impl Accelerator {
    pub(super) fn new(pid: Pid) -> Self {
        Self { pid, state: Rc::default() }
    }

    /// A child has its parent's code objects, and none of its events.
    pub(super) fn fork(&self, pid: Pid) -> Self {
        let Runtimes { running, loaded, last_id, .. } = &*self.state();
        let (running, loaded, last_id) = (running.clone(), loaded.clone(), *last_id);
        let state = Runtimes { running, loaded, last_id, ..Runtimes::default() };
        Self { pid, state: Rc::new(RefCell::new(state)) }
    }

    fn state(&self) -> RefMut<'_, Runtimes> {
        self.state.borrow_mut()
    }

    pub(super) fn start(&self, plugin: &'static str) {
        let mut state = self.state();
        if state.running.insert(plugin) {
            state.record(plugin, EventKind::Started);
        }
    }

    pub(super) fn stop(&self, plugin: &'static str) {
        let mut state = self.state();
        if state.running.remove(plugin) {
            state.record(plugin, EventKind::Stopped);
        }
    }

    /// A load shows that the runtime has started, if nothing did before.
    pub(super) fn load(&self, plugin: &'static str, source: Source) -> LoadId {
        self.start(plugin);
        let mut state = self.state();
        state.last_id.0 += 1;
        let id = state.last_id;
        let object = CodeObject { id, plugin, source, findings: OnceLock::new() };
        state.record(plugin, EventKind::Loaded(object.label()));
        state.loaded.insert(id, Arc::new(object));
        id
    }

    pub(super) fn unload(&self, id: LoadId) {
        let mut state = self.state();
        if let Some(object) = state.loaded.remove(&id) {
            state.record(object.plugin, EventKind::Unloaded(object.label()));
        }
    }

    /// The program has exited, been replaced or been detached.
    pub(super) fn end(&self) {
        self.state().ended = true;
    }

    pub(super) fn has_ended(&self) -> bool {
        self.state().ended
    }

    pub fn is_running(&self) -> bool {
        !self.state().running.is_empty()
    }

    pub fn object(&self, id: LoadId) -> Option<Arc<CodeObject>> {
        self.state().loaded.get(&id).cloned()
    }

    /// Oldest first.
    pub fn loaded(&self) -> Vec<Arc<CodeObject>> {
        self.state().loaded.values().cloned().collect()
    }

    /// Empties the queue. Returns how many events it had lost, and the rest.
    pub fn take_events(&self) -> (usize, VecDeque<Event>) {
        let mut state = self.state();
        (std::mem::take(&mut state.lost_events), std::mem::take(&mut state.events))
    }
}
