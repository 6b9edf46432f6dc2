//! Following JIT engines and GPU runtimes in programs that the server traces.
//!
//! A program that has neither gets one probe, on the function that the dynamic linker calls around
//! each change to its libraries. More are set as files turn up that define the symbols of an engine
//! or a runtime. Each part only says which probes it wants, and `set_probes` makes it so.

mod monitor;
mod rescue;
mod tracker;

use std::collections::{BTreeMap, BTreeSet};

use jitscope_inspect::Memory;
use jitscope_inspect::process::Process;
use jitscope_inspect::sources::jit::Engine;

pub(super) use self::monitor::HELP as MONITOR_HELP;
use self::rescue::Rescue;
pub(crate) use self::tracker::Change;
use self::tracker::Tracker;
use super::accelerator::{NativeProgram, Plugins, Targets};
use super::loaded_files::LoadedFiles;
use super::ptrace::{Inferior, Observer};
use crate::ids::{Address, Pid, Tid};
use crate::protocol::{Client, Link, Reply};

/// What is done about JIT engines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JitPolicy {
    /// Nothing: they get no probes.
    Ignore,
    /// The client is told of the entries that it would miss.
    Rescue(Client),
    /// Changes are kept in [`Followed::jit_changes`].
    Record,
}

/// The observer of one client's inferiors.
pub(crate) struct Follower {
    policy: JitPolicy,
    inferiors: BTreeMap<Pid, Followed>,
    targets: Targets,
}

/// What is known of one program. None of it is shared with another inferior.
pub(crate) struct Followed {
    pub(crate) process: Process,
    files: LoadedFiles,
    probes: BTreeSet<Address>,
    engines: Vec<Tracker>,
    rescue: Rescue,
    pub(crate) jit_changes: Vec<(Engine, Change)>,
    /// Whether files, and so engines, may have come or gone since this was last cleared.
    pub(super) has_new_files: bool,
    pub(crate) plugins: Plugins,
}

impl Follower {
    /// `url` is where a client can open a second connection, if anywhere.
    pub(crate) fn new(policy: JitPolicy, url: Option<String>) -> Self {
        Self { policy, inferiors: BTreeMap::new(), targets: Targets::new(url) }
    }

    pub(crate) fn inferior(&mut self, pid: Pid) -> Option<&mut Followed> {
        self.inferiors.get_mut(&pid)
    }

    /// The client has set a software breakpoint.
    pub(super) fn breakpoint_inserted(&mut self, pid: Pid, address: Address) {
        if self.policy == JitPolicy::Rescue(Client::Lldb)
            && let Some(Followed { process, engines, rescue, .. }) = self.inferior(pid)
        {
            rescue.lldb_inserted(process, engines, address);
        }
    }

    /// The client has resumed some thread of a process.
    pub(super) fn resuming(&mut self, pid: Pid) {
        if let Some(followed) = self.inferior(pid) {
            followed.rescue.resuming();
        }
    }

    /// The last word on memory that the client has asked to read.
    pub(super) fn patch_read(&self, pid: Pid, address: Address, bytes: &mut [u8]) {
        if let Some(followed) = self.inferiors.get(&pid) {
            followed.rescue.patch_read(address, bytes);
        }
    }

    pub(super) fn packet(&mut self, selected: Option<Pid>, packet: &[u8]) -> Option<Reply> {
        match selected.and_then(|pid| self.inferiors.get_mut(&pid)) {
            Some(followed) => followed.plugins.answer(packet, &mut self.targets),
            // LLDB may ask before it has launched anything.
            None => Plugins::new(Pid(0)).answer(packet, &mut self.targets),
        }
    }

    pub(super) fn wants_connection(&self) -> bool {
        self.inferiors.values().any(|followed| followed.plugins.accelerator.is_running())
    }

    pub(super) fn connection(&mut self, link: Link) {
        let mut accelerators = self.inferiors.values().map(|it| &it.plugins.accelerator);
        self.targets.serve(link, accelerators.find(|it| it.is_running()));
    }
}

impl Observer for Follower {
    fn started(&mut self, inferior: &mut Inferior) {
        self.ended(inferior.pid());
        let Ok(process) = Process::open(inferior.pid()) else { return };
        let mut followed = Followed {
            process,
            files: LoadedFiles::default(),
            probes: BTreeSet::new(),
            engines: Vec::new(),
            rescue: Rescue::default(),
            jit_changes: Vec::new(),
            has_new_files: false,
            plugins: Plugins::new(inferior.pid()),
        };
        followed.look_at_files(self.policy);
        followed.set_probes(inferior);
        self.inferiors.insert(inferior.pid(), followed);
    }

    fn forked(&mut self, parent: Pid, child: &mut Inferior) {
        let (Some(parent), Ok(process)) = (self.inferiors.get(&parent), Process::open(child.pid()))
        else {
            return;
        };
        let followed = Followed {
            process,
            files: parent.files.clone(),
            probes: parent.probes.clone(),
            engines: parent.engines.clone(),
            rescue: Rescue::default(),
            jit_changes: Vec::new(),
            has_new_files: false,
            plugins: parent.plugins.fork(child.pid()),
        };
        self.inferiors.insert(child.pid(), followed);
    }

    fn ended(&mut self, pid: Pid) {
        if let Some(followed) = self.inferiors.remove(&pid) {
            followed.plugins.accelerator.end();
        }
    }

    fn hit(&mut self, inferior: &mut Inferior, tid: Tid, probe: Address) {
        if let Some(followed) = self.inferiors.get_mut(&inferior.pid()) {
            if !inferior.finish_detour(tid) {
                followed.hit(self.policy, inferior, tid, probe);
            }
            followed.set_probes(inferior);
        }
    }
}

impl Followed {
    /// Each engine's rendezvous and descriptor.
    pub(super) fn engines(&self) -> impl Iterator<Item = (Address, Address)> {
        self.engines.iter().map(|it| (it.rendezvous, it.engine.descriptor))
    }

    fn hit(&mut self, policy: JitPolicy, inferior: &mut Inferior, tid: Tid, probe: Address) {
        if self.files.have_changed(&self.process, probe) {
            self.look_at_files(policy);
        }
        // A linker may fold the empty functions of several parts into one, so each part is asked.
        if let Some(index) = self.engines.iter().position(|engine| engine.rendezvous == probe) {
            if matches!(policy, JitPolicy::Rescue(_)) {
                let outcome =
                    self.rescue.hit(&self.process, &mut self.engines, index, inferior, tid);
                if let Err(error) = outcome {
                    tracing::warn!("cannot replay a JIT rendezvous in thread {tid}: {error}");
                }
            } else {
                let memory: &dyn Memory = &self.process;
                let bound = self.engines[index].slot.and_then(|slot| memory.words(slot).ok());
                let list =
                    self.engines.iter().position(|it| Some([it.engine.descriptor.0]) == bound);
                let tracker = &mut self.engines[list.unwrap_or(index)];
                let changes = tracker.changes(&self.process).into_iter();
                self.jit_changes.extend(changes.map(|change| (tracker.engine.clone(), change)));
            }
        }
        if let Ok(registers) = inferior.general(tid) {
            self.plugins
                .hit(&NativeProgram { program: &self.process, files: &self.files }, &registers);
        }
    }

    fn look_at_files(&mut self, policy: JitPolicy) {
        self.has_new_files = true;
        let added = self.files.refresh(&self.process, &self.plugins.symbols());
        for gone in self.engines.extract_if(.., |it| self.files.at(it.rendezvous).is_none()) {
            self.rescue.forget(&gone);
            if policy == JitPolicy::Record {
                let removed = gone.entries().map(|(address, _)| Change::Removed(address));
                self.jit_changes.extend(removed.map(|change| (gone.engine.clone(), change)));
            }
        }
        for file in added.iter().filter(|_| policy != JitPolicy::Ignore) {
            for tracker in Tracker::all_in(file, &self.process) {
                if policy == JitPolicy::Record {
                    let added = tracker.entries().map(|(at, entry)| Change::Added(at, entry));
                    self.jit_changes.extend(added.map(|change| (tracker.engine.clone(), change)));
                }
                self.engines.push(tracker);
            }
        }
        self.plugins.files_changed(&NativeProgram { program: &self.process, files: &self.files });
    }

    fn set_probes(&mut self, inferior: &mut Inferior) {
        let engines = self.engines.iter().map(|engine| engine.rendezvous);
        let parts = self.files.probes().chain(engines).chain(self.plugins.probes());
        let wanted: BTreeSet<_> = parts.chain(inferior.detour_ends()).collect();
        self.probes.difference(&wanted).for_each(|&address| inferior.remove_probe(address));
        for &address in wanted.difference(&self.probes) {
            if let Err(error) = inferior.insert_probe(address) {
                tracing::warn!("cannot set a probe at {address}: {error}");
            }
        }
        self.probes = wanted;
    }
}
