//! Following a live process: the debug server's tracing and JIT monitor, with no debugger.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

use jitscope_debug_target::linux::Linux;
use jitscope_debug_target::{
    Action, Address, Event, Freeze, Lifecycle, Log, Motion, Pid, Reason, Target,
};
use jitscope_inspect::report::{JSON_VERSION, Numbered, Repeats, extract};
use jitscope_inspect::sources::{Findings, Origin};
use jitscope_inspect::{Budget, Error, Escaped, Format};
use jitscope_jit_proxy::gpu::{self, EventKind, LoadId};
use jitscope_jit_proxy::monitor::{Change, Monitor, Monitored};
use serde_json::{Value, json};

use crate::run_control::held_threads;
use crate::server::Children;

/// Gives `print` each load and unload in process `pid`, starting with what is there, and writes
/// the images to `extract` if that is given.
///
/// It returns, leaving the process as it was, when that ends, when `print` breaks, or on SIGINT,
/// SIGTERM or SIGHUP. Those and SIGCHLD must be blocked in any other thread.
pub fn watch(
    pid: i32,
    format: Format,
    extract: Option<&Path>,
    print: &mut dyn FnMut(&str) -> ControlFlow<()>,
) -> Result<(), Error> {
    let (images, repeats) = Default::default();
    let output = Output { format, extract, print, images, last_id: 0, repeats, outcome: None };
    let mut watcher =
        Watcher { pid: Pid(pid), monitor: Monitor::new(true, None), output, is_ready: false };
    watcher.run().map_err(|error| Error::Unreadable(error.to_string()))?;
    watcher.output.outcome.unwrap_or(Ok(()))
}

/// Prints each change while the thread that made it is stopped, and so its image is still there.
struct Watcher<'a> {
    pid: Pid,
    monitor: Monitor,
    output: Output<'a>,
    is_ready: bool,
}

impl Watcher<'_> {
    fn run(&mut self) -> jitscope_debug_target::Result<()> {
        let children = Children::new()?;
        let mut target = Linux::new(&children.waits, &Rc::new(Log::new(Box::new(|_| {}))));
        target.attach(self.pid)?;
        let outcome = self.follow(&mut target, &children);
        children.close(&mut target);
        outcome
    }

    fn follow(
        &mut self,
        target: &mut Linux,
        children: &Children,
    ) -> jitscope_debug_target::Result<()> {
        loop {
            while let Some(event) = target.next_event(Freeze::None) {
                self.observe(target, event)?;
            }
            target.drive(Freeze::None);
            if !self.is_ready
                && let Some(Err(error)) = target.started(self.pid)
            {
                return Err(error);
            } else if target.retained().is_empty()
                || self.output.outcome.is_some()
                || children.wait()?
            {
                return Ok(());
            }
        }
    }

    fn observe(&mut self, target: &mut Linux, event: Event) -> jitscope_debug_target::Result<()> {
        let pid = self.pid;
        self.monitor.observe(target, event);
        match event {
            Event::Stop => drop(target.take_stop()),
            Event::Started(_) => {
                // After `exec`, nothing of the old program is left.
                let old = self.output.images.drain().flat_map(|(_, images)| images).collect();
                self.output.unloaded(old);
            }
            // Children end too, as they are let go.
            Event::Ended(ended) if ended == pid && self.is_ready => {
                self.output.emit("exit", json!({}), &format!("process {pid} has ended\n"));
            }
            _ => {}
        }
        if let Some(process) = self.monitor.process(pid) {
            self.output.changes(process);
        }
        if event == Event::Started(pid) && !std::mem::replace(&mut self.is_ready, true) {
            self.output.emit("ready", json!({}), &format!("watching process {pid}\n"));
            let mut held = held_threads(target);
            held.retain(|stop| stop.reason != Reason::Paused);
            target.resume(&mut |thread| {
                // A signal that was on its way when the process was attached to is still its own.
                let signal = held.iter().find_map(|stop| match stop.reason {
                    Reason::Signal(signal) if stop.thread == thread => Some(signal),
                    _ => None,
                });
                Some(Action::Run(Motion::Continue, signal))
            })?;
        }
        Ok(())
    }
}

/// What an unload will name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Entry(Address),
    CodeObject(LoadId),
}

struct Output<'a> {
    format: Format,
    extract: Option<&'a Path>,
    print: &'a mut dyn FnMut(&str) -> ControlFlow<()>,
    images: HashMap<Key, BTreeMap<usize, Origin>>,
    last_id: usize,
    repeats: Repeats,
    /// Set when it is time to stop.
    outcome: Option<Result<(), Error>>,
}

impl Output<'_> {
    fn changes(&mut self, process: &mut Monitored) {
        for (engine, change) in process.engines.changes.drain(..) {
            match change {
                Change::Removed(address) | Change::Unlisted(address) => {
                    self.unload(Key::Entry(address))
                }
                Change::Repeated(..) => {}
                Change::Added(address, entry) => {
                    let (mut findings, budget) = (Findings::default(), &mut Budget::default());
                    engine.collect_entry(&*process.program, address, entry, budget, &mut findings);
                    self.load(Key::Entry(address), &findings);
                }
            }
        }
        let accelerator = process.accelerator();
        for event in accelerator.take_events().1 {
            let gpu::Event { plugin, kind } = &event;
            let (runtime, text) = (json!({"runtime": plugin}), format!("{event}\n"));
            match kind {
                EventKind::Started => self.emit("start", runtime, &text),
                EventKind::Stopped => self.emit("stop", runtime, &text),
                EventKind::Unloaded(label) => self.unload(Key::CodeObject(label.id)),
                EventKind::Loaded(label) => {
                    if let Some(object) = accelerator.object(label.id) {
                        self.load(Key::CodeObject(label.id), object.findings());
                    }
                }
            }
        }
    }

    fn load(&mut self, key: Key, findings: &Findings) {
        for problem in &findings.problems {
            let text = self.repeats.filter(problem).map(|it| format!("warning: {}\n", Escaped(it)));
            self.emit("problem", json!({"message": problem}), &text.unwrap_or_default());
        }
        for image in &findings.images {
            self.last_id += 1;
            let id = self.last_id;
            if let Some(Err(error)) = self.extract.map(|to| extract(to, id, image)) {
                self.outcome.get_or_insert(Err(error));
            }
            self.images.entry(key).or_default().insert(id, image.origin.clone());
            let image = Numbered::new(id, image);
            self.emit("load", json!({"image": image}), &format!("loaded {image}"));
        }
    }

    fn unload(&mut self, key: Key) {
        let images = self.images.remove(&key).unwrap_or_default();
        self.unloaded(images);
    }

    fn unloaded(&mut self, images: BTreeMap<usize, Origin>) {
        for (id, origin) in images {
            let text = format!("unloaded {id}: {}\n", Escaped(&origin));
            self.emit("unload", json!({"id": id, "origin": origin}), &text);
        }
    }

    fn emit(&mut self, event: &str, mut fields: Value, text: &str) {
        (fields["version"], fields["event"]) = (JSON_VERSION.into(), event.into());
        let line = match self.format {
            Format::Text => text,
            _ => &format!("{fields}\n"),
        };
        if self.outcome.is_none() && (self.print)(line).is_break() {
            self.outcome = Some(Ok(()));
        }
    }
}
