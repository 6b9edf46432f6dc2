//! Following the JIT engines and GPU runtimes in a target's programs.
//!
//! A program that has neither gets one internal breakpoint, on the function that the dynamic linker
//! calls around each change to its libraries. More are set as files turn up that define the symbols
//! of an engine or a runtime. Each part only says which it wants, and `set_breakpoints` makes it so.

mod commands;
mod tracker;

use std::collections::{BTreeMap, BTreeSet};

use jitscope_debug_target::{Address, Event, Instrumented, PacketReply, Pid, Target, ThreadId};
use jitscope_inspect::Memory;
use jitscope_inspect::process::Program;
use jitscope_inspect::sources::jit::Engine;

pub use self::tracker::Change;
use self::tracker::Tracker;
use crate::gpu::{Accelerator, Invitations, NativeProgram, Plugins};
use crate::loaded_files::LoadedFiles;

/// A rendezvous and its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub(crate) rendezvous: Address,
    pub(crate) descriptor: Address,
}

pub struct Monitor {
    follows_engines: bool,
    processes: BTreeMap<Pid, Monitored>,
    invitations: Invitations,
}

/// What is known of one program. None of it is shared with another process.
pub struct Monitored {
    pub program: Box<dyn Program>,
    /// For the monitor's owner to take.
    pub jit_changes: Vec<(Engine, Change)>,
    files: LoadedFiles,
    breakpoints: BTreeSet<Address>,
    engines: Vec<Tracker>,
    plugins: Plugins,
}

impl Monitor {
    /// `url` is where a client can open a second connection, if anywhere.
    pub fn new(follows_engines: bool, url: Option<String>) -> Self {
        Self { follows_engines, processes: BTreeMap::new(), invitations: Invitations::new(url) }
    }

    pub fn process(&mut self, pid: Pid) -> Option<&mut Monitored> {
        self.processes.get_mut(&pid)
    }

    pub fn observe(&mut self, target: &mut dyn Instrumented, event: Event) {
        match event {
            Event::Stop => {}
            Event::Started(pid) => {
                self.processes.remove(&pid);
                let Ok(program) = target.program(pid) else { return };
                let mut process = Monitored {
                    program,
                    jit_changes: Vec::new(),
                    files: LoadedFiles::default(),
                    breakpoints: BTreeSet::new(),
                    engines: Vec::new(),
                    plugins: Plugins::new(pid),
                };
                process.look_at_files(self.follows_engines);
                process.set_breakpoints(target, pid);
                self.processes.insert(pid, process);
            }
            Event::Forked { parent, child } => {
                if let (Some(parent), Ok(program)) =
                    (self.processes.get(&parent), target.program(child))
                {
                    self.processes.insert(child, parent.fork(child, program));
                }
            }
            Event::Ended(pid) => drop(self.processes.remove(&pid)),
            Event::Hit(thread, address) => {
                if let Some(process) = self.processes.get_mut(&thread.pid) {
                    process.hit(target, thread, address, self.follows_engines);
                    process.set_breakpoints(target, thread.pid);
                }
            }
        }
    }

    pub(crate) fn packet(&mut self, selected: Option<Pid>, packet: &[u8]) -> Option<PacketReply> {
        match selected.and_then(|pid| self.processes.get_mut(&pid)) {
            Some(process) => process.plugins.answer(packet, &mut self.invitations),
            // LLDB may ask before it has launched anything.
            None => Plugins::new(Pid(0)).answer(packet, &mut self.invitations),
        }
    }

    pub(crate) fn accelerator_target(&mut self) -> Option<Box<dyn Target>> {
        let running =
            self.processes.values().map(Monitored::accelerator).find(|it| it.is_running())?;
        self.invitations.accept(running)
    }
}

impl Monitored {
    pub fn accelerator(&self) -> &Accelerator {
        &self.plugins.accelerator
    }

    pub(crate) fn interfaces(&self) -> impl Iterator<Item = Interface> {
        self.engines
            .iter()
            .map(|it| Interface { rendezvous: it.rendezvous, descriptor: it.engine.descriptor })
    }

    /// The descriptor that the callers of `rendezvous` use, which the loader may have taken from
    /// another file.
    pub(crate) fn descriptor_for(&self, rendezvous: Address) -> Option<Address> {
        let own = self.engines.iter().find(|tracker| tracker.rendezvous == rendezvous)?;
        let memory: &dyn Memory = &*self.program;
        let bound = own.slot.and_then(|slot| memory.words(slot).ok()).map(|[word]| Address(word));
        let mut descriptors = self.interfaces().map(|interface| interface.descriptor);
        Some(descriptors.find(|&it| Some(it) == bound).unwrap_or(own.engine.descriptor))
    }

    fn fork(&self, child: Pid, program: Box<dyn Program>) -> Self {
        Self {
            program,
            jit_changes: Vec::new(),
            files: self.files.clone(),
            breakpoints: self.breakpoints.clone(),
            engines: self.engines.clone(),
            plugins: self.plugins.fork(child),
        }
    }

    /// A linker may fold the empty functions of several parts into one, so each part is asked.
    fn hit(
        &mut self,
        target: &mut dyn Target,
        thread: ThreadId,
        address: Address,
        follows_engines: bool,
    ) {
        if self.files.have_changed(&*self.program, address) {
            self.look_at_files(follows_engines);
        }
        if let Some(descriptor) = self.descriptor_for(address)
            && let Some(tracker) =
                self.engines.iter_mut().find(|it| it.engine.descriptor == descriptor)
        {
            let changes = tracker.changes(&*self.program).into_iter();
            self.jit_changes.extend(changes.map(|change| (tracker.engine.clone(), change)));
        }
        let native = NativeProgram { program: &*self.program, files: &self.files };
        self.plugins.hit(&native, target, thread, address);
    }

    fn look_at_files(&mut self, follows_engines: bool) {
        let added = self.files.refresh(&*self.program, &self.plugins.symbols());
        for gone in self.engines.extract_if(.., |it| self.files.at(it.rendezvous).is_none()) {
            let removed = gone.entries().map(|(address, _)| Change::Removed(address));
            self.jit_changes.extend(removed.map(|change| (gone.engine.clone(), change)));
        }
        for file in added.iter().filter(|_| follows_engines) {
            for tracker in Tracker::all_in(file, &*self.program) {
                let added = tracker.entries().map(|(at, entry)| Change::Added(at, entry));
                self.jit_changes.extend(added.map(|change| (tracker.engine.clone(), change)));
                self.engines.push(tracker);
            }
        }
        self.plugins.files_changed(&NativeProgram { program: &*self.program, files: &self.files });
    }

    fn set_breakpoints(&mut self, target: &mut dyn Instrumented, pid: Pid) {
        let engines = self.engines.iter().map(|engine| engine.rendezvous);
        let needed: BTreeSet<_> =
            self.files.breakpoints().chain(engines).chain(self.plugins.breakpoints()).collect();
        self.breakpoints
            .difference(&needed)
            .for_each(|&address| target.remove_internal(pid, address));
        for &address in needed.difference(&self.breakpoints) {
            if let Err(error) = target.insert_internal(pid, address) {
                tracing::warn!("cannot set an internal breakpoint at {address}: {error}");
            }
        }
        self.breakpoints = needed;
    }
}
