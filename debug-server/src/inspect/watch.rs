//! Following a live process: the debug server's tracing and probes, with no debugger.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;

use jitscope_inspect::report::{JSON_VERSION, Numbered, extract};
use jitscope_inspect::sources::{Findings, Origin};
use jitscope_inspect::{Budget, Error, Escaped, Format};
use serde_json::{Value, json};

use crate::backend::{
    AcceleratorEvent, Change, Followed, Follower, Happening, Inferior, JitPolicy, LoadId, Observer,
};
use crate::ids::{Address, Pid, Tid};
use crate::server;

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
    let output =
        Output { format, extract, print, images: HashMap::new(), last_id: 0, outcome: None };
    let follower = Follower::new(JitPolicy::Record, None);
    let mut watcher = Watcher { follower, output, is_ready: false };
    server::observe(Pid(pid), &mut watcher, |watcher| watcher.output.outcome.is_some())
        .map_err(|error| Error::Unreadable(error.to_string()))?;
    watcher.output.outcome.unwrap_or(Ok(()))
}

/// Prints each change while the thread that made it is stopped, and so its image is still there.
struct Watcher<'a> {
    follower: Follower,
    output: Output<'a>,
    is_ready: bool,
}

impl Watcher<'_> {
    fn flush(&mut self, pid: Pid) {
        if let Some(followed) = self.follower.inferior(pid) {
            self.output.changes(followed);
        }
    }
}

impl Observer for Watcher<'_> {
    fn started(&mut self, inferior: &mut Inferior) {
        // After `exec`, nothing of the old program is left.
        let old = self.output.images.drain().flat_map(|(_, images)| images).collect();
        self.output.unloaded(old);
        self.follower.started(inferior);
        self.flush(inferior.pid());
        if !std::mem::replace(&mut self.is_ready, true) {
            self.output.emit("ready", json!({}), &format!("watching process {}\n", inferior.pid()));
        }
    }

    fn ended(&mut self, pid: Pid) {
        // Children end too, as they are let go.
        if self.follower.inferior(pid).is_some() {
            self.output.emit("exit", json!({}), &format!("process {pid} has ended\n"));
        }
    }

    fn hit(&mut self, inferior: &mut Inferior, tid: Tid, probe: Address) {
        self.follower.hit(inferior, tid, probe);
        self.flush(inferior.pid());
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
    /// Set when it is time to stop.
    outcome: Option<Result<(), Error>>,
}

impl Output<'_> {
    fn changes(&mut self, followed: &mut Followed) {
        for (engine, change) in followed.jit_changes.drain(..) {
            match change {
                Change::Removed(address) => self.unload(Key::Entry(address)),
                Change::Added(address, entry) => {
                    let (mut findings, budget) = (Findings::default(), &mut Budget::default());
                    engine.collect_entry(&followed.process, address, entry, budget, &mut findings);
                    self.load(Key::Entry(address), &findings);
                }
            }
        }
        let accelerator = &followed.plugins.accelerator;
        for event in accelerator.take_events().1 {
            let AcceleratorEvent { plugin, happening } = &event;
            let (runtime, text) = (json!({"runtime": plugin}), format!("{event}\n"));
            match happening {
                Happening::Started => self.emit("start", runtime, &text),
                Happening::Stopped => self.emit("stop", runtime, &text),
                Happening::Unloaded(label) => self.unload(Key::CodeObject(label.id)),
                Happening::Loaded(label) => {
                    if let Some(object) = accelerator.object(label.id) {
                        self.load(Key::CodeObject(label.id), object.findings());
                    }
                }
            }
        }
    }

    fn load(&mut self, key: Key, findings: &Findings) {
        for problem in &findings.problems {
            let text = format!("warning: {}\n", Escaped(problem));
            self.emit("problem", json!({"message": problem}), &text);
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
