//! What `--watch` prints. Reading a large library's images takes long, so the process does not wait.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_target::{Address, Pid};
use jitscope_inspect::report::{JSON_VERSION, Numbered, Repeats, extract};
use jitscope_inspect::sources::{Findings, Origin};
use jitscope_inspect::{Error, Escaped, Format};
use jitscope_jit_proxy::gpu::{self, CodeObject, EventKind, LoadId};
use serde_json::{Value, json};

pub(super) type Print<'a> = &'a mut (dyn FnMut(&str) -> ControlFlow<()> + Send);

/// What has happened in the process.
pub(super) enum News {
    Ready(Pid),
    /// Nothing of any earlier program is left.
    Executed,
    Ended(Pid),
    Registered(Address, Findings),
    Unregistered(Address),
    Loaded(Arc<CodeObject>),
    OfRuntime(gpu::Event),
}

/// What an unload will name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Entry(Address),
    CodeObject(LoadId),
}

pub(super) struct Output<'a> {
    format: Format,
    extract: Option<&'a Path>,
    print: Print<'a>,
    images: HashMap<Key, BTreeMap<usize, Origin>>,
    last_id: usize,
    repeats: Repeats,
    /// Set when it is time to stop.
    outcome: Option<Result<(), Error>>,
}

impl<'a> Output<'a> {
    pub(super) fn new(format: Format, extract: Option<&'a Path>, print: Print<'a>) -> Self {
        let (images, repeats) = Default::default();
        Self { format, extract, print, images, last_id: 0, repeats, outcome: None }
    }

    pub(super) fn print_all(mut self, news: impl Iterator<Item = News>) -> Result<(), Error> {
        for news in news {
            self.take(news);
            if let Some(outcome) = self.outcome {
                return outcome;
            }
        }
        Ok(())
    }

    fn take(&mut self, news: News) {
        match news {
            News::Ready(pid) => self.emit("ready", json!({}), &format!("watching process {pid}\n")),
            News::Executed => {
                let old = self.images.drain().flat_map(|(_, images)| images).collect();
                self.unloaded(old);
            }
            News::Ended(pid) => self.emit("exit", json!({}), &format!("process {pid} has ended\n")),
            News::Registered(entry, findings) => self.load(Key::Entry(entry), &findings),
            News::Unregistered(entry) => self.unload(Key::Entry(entry)),
            News::Loaded(object) => self.load(Key::CodeObject(object.id), &object.unpack()),
            News::OfRuntime(event) => {
                let (runtime, text) = (json!({"runtime": event.plugin}), format!("{event}\n"));
                match event.kind {
                    EventKind::Started => self.emit("start", runtime, &text),
                    EventKind::Stopped => self.emit("stop", runtime, &text),
                    EventKind::Unloaded(label) => self.unload(Key::CodeObject(label.id)),
                    EventKind::Loaded(_) => {}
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
