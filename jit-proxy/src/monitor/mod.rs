//! Following the JIT engines and GPU runtimes in a target's programs.
//!
//! A program that has neither gets one internal breakpoint, on the function that the dynamic linker
//! calls around each change to its libraries. More are set as files turn up that define the symbols
//! of an engine or a runtime. Each part only says which it wants, and `set_breakpoints` makes it so.

mod commands;
mod engines;
mod tracker;

use std::collections::{BTreeMap, BTreeSet};

use jitscope_debug_target::{Address, Event, Instrumented, PacketReply, Pid, Target, ThreadId};
use jitscope_inspect::process::{LoadedFile, Program};

pub(crate) use self::commands::jit_command;
pub use self::engines::Engines;
pub(crate) use self::engines::Interface;
pub use self::tracker::Change;
use crate::gpu::{Accelerator, Invitations, NativeProgram, Plugins};
use crate::loaded_files::LoadedFiles;

pub struct Monitor {
    follows_engines: bool,
    processes: BTreeMap<Pid, Monitored>,
    invitations: Invitations,
}

/// What is known of one program. None of it is shared with another process.
pub struct Monitored {
    pub program: Box<dyn Program>,
    pub engines: Engines,
    pub(crate) files: LoadedFiles,
    breakpoints: BTreeSet<Address>,
    plugins: Plugins,
    /// What a GPU driver defines, until the program has started it. Empty if GPUs are not debugged.
    driver_symbols: &'static [&'static str],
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
            Event::Stop | Event::GpuCode(_) => {}
            Event::Started(pid) => {
                self.processes.remove(&pid);
                let Ok(program) = target.program(pid) else { return };
                let mut process = Monitored {
                    program,
                    files: LoadedFiles::default(),
                    breakpoints: BTreeSet::new(),
                    engines: Engines::default(),
                    plugins: Plugins::new(pid),
                    driver_symbols: target.gpus().map_or(&[], |gpus| gpus.symbols()),
                };
                process.look_at_files(self.follows_engines);
                if let Some((gpus, _)) = target.gpus().zip(process.driver()) {
                    gpus.came_late(pid);
                    process.driver_symbols = &[];
                }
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

    /// The function that the dynamic linker calls around each change.
    pub(crate) fn linker(&self) -> Option<Address> {
        self.files.breakpoints().next()
    }

    fn fork(&self, child: Pid, program: Box<dyn Program>) -> Self {
        Self {
            program,
            files: self.files.clone(),
            breakpoints: self.breakpoints.clone(),
            engines: self.engines.clone(),
            plugins: self.plugins.fork(child),
            driver_symbols: self.driver_symbols,
        }
    }

    /// The library of a GPU driver that has yet to be started, and the function that starts it.
    fn driver(&self) -> Option<(&LoadedFile, Address)> {
        let (start, others) = self.driver_symbols.split_first()?;
        let mut drivers =
            self.files.all().filter(|it| others.iter().all(|name| it.symbol(name).is_some()));
        drivers.find_map(|file| Some((file, file.symbol(start)?)))
    }

    /// A linker may fold the empty functions of several parts into one, so each part is asked.
    fn hit(
        &mut self,
        target: &mut dyn Instrumented,
        thread: ThreadId,
        address: Address,
        follows_engines: bool,
    ) {
        if self.files.have_changed(&*self.program, address) {
            self.look_at_files(follows_engines);
        }
        if let Some((gpus, (library, _))) =
            target.gpus().zip(self.driver().filter(|it| it.1 == address))
        {
            gpus.start(thread.pid, library);
            self.driver_symbols = &[];
        }
        self.engines.hit(&*self.program, address);
        let native = NativeProgram { program: &*self.program, files: &self.files };
        self.plugins.hit(&native, target, thread, address);
    }

    fn look_at_files(&mut self, follows_engines: bool) {
        let wanted = [&self.plugins.symbols(), self.driver_symbols].concat();
        let added = self.files.refresh(&*self.program, &wanted);
        if follows_engines {
            self.engines.files_changed(&*self.program, &self.files, &added);
        }
        self.plugins.files_changed(&NativeProgram { program: &*self.program, files: &self.files });
    }

    fn set_breakpoints(&mut self, target: &mut dyn Instrumented, pid: Pid) {
        let engines = self.engines.interfaces().map(|interface| interface.rendezvous);
        let gpus = self.plugins.breakpoints().chain(self.driver().map(|(_, start)| start));
        let needed: BTreeSet<_> = self.files.breakpoints().chain(engines).chain(gpus).collect();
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
