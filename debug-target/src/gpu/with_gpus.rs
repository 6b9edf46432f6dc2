//! The order in which the host's events and the GPUs' are given out, and what a GPU's failure costs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use jitscope_inspect::process::LoadedFile;

use super::driver::Vendor;
use super::lanes::Run;
use super::monitor;
use super::process::{CodeNews, GpuProcess};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Motion, Policy, Reason, Stop};
use crate::ids::{Address, Pid, ThreadId};
use crate::linux::Linux;
use crate::log::Log;
use crate::signal::Signal;
use crate::target::{CodeChange, Conditional, Gpus, Instrumented, Target};

const UNTRIED: &str = "warning: --gpu has been tested on a simulated GPU, and never on a real one";

pub struct WithGpus {
    pub(super) host: Linux,
    vendor: Box<dyn Vendor>,
    pub(super) gpus: BTreeMap<Pid, GpuProcess>,
    /// Has an entry for each process that has started its driver, with our knowledge or not.
    code: BTreeMap<Pid, CodeNews>,
    /// Those whose news is yet to be given out as an event.
    changed: BTreeSet<Pid>,
    /// The process whose lane has the stop that is ready to be taken.
    pub(super) found: Option<Pid>,
    pub(super) is_interrupted: bool,
    /// Whether gdb has stopped every thread that it knows, to step one past a breakpoint. It would
    /// abort on hearing of a new lane's stop.
    pub(super) is_all_stopped: bool,
    pub(super) policy: Policy,
    pub(super) client: Client,
    pub(super) notices: Vec<String>,
    has_met_driver: bool,
    log: Rc<Log>,
}

impl WithGpus {
    pub(crate) fn new(host: Linux, vendor: Box<dyn Vendor>, log: &Rc<Log>) -> Self {
        Self {
            host,
            vendor,
            gpus: BTreeMap::new(),
            code: BTreeMap::new(),
            changed: BTreeSet::new(),
            found: None,
            is_interrupted: false,
            is_all_stopped: false,
            policy: Policy::unattended(),
            client: Client::Gdb,
            notices: Vec::new(),
            has_met_driver: false,
            log: Rc::clone(log),
        }
    }

    /// Whether the client takes `address` for GPU code.
    pub(super) fn is_gpu_code(&self, pid: Pid, address: Address) -> bool {
        self.loaded_at(pid, address)
            || self
                .code
                .get(&pid)
                .is_some_and(|it| it.unloaded.iter().any(|range| range.contains(&address)))
    }

    pub(super) fn loaded_at(&self, pid: Pid, address: Address) -> bool {
        self.gpus.get(&pid).is_some_and(|gpu| gpu.device.code.get(address).is_some())
    }

    /// Does something with a process's GPUs. If that fails, the process goes on without them in view.
    pub(super) fn attempt<T>(
        &mut self,
        pid: Pid,
        action: impl FnOnce(&mut GpuProcess) -> Result<T>,
    ) -> Option<T> {
        let outcome = action(self.gpus.get_mut(&pid)?);
        outcome.map_err(|error| self.lose(pid, &error)).ok()
    }

    fn lose(&mut self, pid: Pid, error: &Error) {
        let Some(mut gpu) = self.gpus.remove(&pid) else { return };
        self.code.entry(pid).or_default().withdraw(&gpu.device);
        self.changed.insert(pid);
        let write = &mut |at, bytes: &[u8]| self.host.write(ThreadId::leader_of(pid), at, bytes);
        // A driver also fails when its program ends, and then nothing can be written.
        if gpu.device.driver.give_up(write).is_ok() {
            self.notices
                .push(format!("warning: the GPU of process {pid} is no longer debugged: {error}"));
        }
    }

    /// Leaves a process's GPUs running.
    pub(super) fn forget(&mut self, pid: Pid) {
        self.gpus.remove(&pid);
        self.code.remove(&pid);
    }

    pub(super) fn pids(&self) -> Vec<Pid> {
        self.gpus.keys().copied().collect()
    }

    pub(super) fn has_running_lane(&self) -> bool {
        self.gpus.values().any(GpuProcess::has_running_lane)
    }

    pub(super) fn find_event(&mut self, freeze: Freeze) -> Option<Event> {
        self.found = None;
        let had_running_lane = self.has_running_lane();
        self.pids().into_iter().for_each(|pid| self.poll(pid));
        // A finished step goes before the host's events, and new code before anything.
        if self.changed.is_empty() {
            self.found = self.pids().into_iter().find(|&pid| self.find_stop(pid, freeze));
        }
        if had_running_lane && !self.has_running_lane() {
            // This has the host see whether the client is left waiting for nothing.
            let _ = self.host.resume(&mut |_| None);
        }
        if self.found.is_some() {
            return Some(Event::Stop);
        } else if let Some(pid) = self.changed.pop_first() {
            return Some(Event::GpuCode(pid));
        }
        loop {
            match self.host.next_event(freeze)? {
                Event::Stop if self.takes_over_stop() => {
                    if self.found.is_some() {
                        return Some(Event::Stop);
                    }
                }
                event => {
                    self.observe(event);
                    return Some(event);
                }
            }
        }
    }

    fn poll(&mut self, pid: Pid) {
        let (Some(gpu), Some(news)) = (self.gpus.get_mut(&pid), self.code.get_mut(&pid)) else {
            return;
        };
        let before = (news.changes.len(), self.notices.len());
        match gpu.poll(news, &mut self.notices) {
            Ok(has_orphan) => {
                self.changed
                    .extend((before != (news.changes.len(), self.notices.len())).then_some(pid));
                if has_orphan {
                    self.host.set_interrupt(true);
                }
            }
            Err(error) => self.lose(pid, &error),
        }
    }

    fn find_stop(&mut self, pid: Pid, freeze: Freeze) -> bool {
        // The host bears an interrupt if it can.
        let is_interrupted =
            self.is_interrupted && freeze == Freeze::None && !self.host.is_running();
        let freeze = if self.is_all_stopped { freeze.max(Freeze::Continuing) } else { freeze };
        let (policy, log) = (self.policy.clone(), Rc::clone(&self.log));
        let found = self.attempt(pid, |gpu| {
            if is_interrupted && gpu.has_running_lane() {
                gpu.interrupt(Reason::Interrupted)?;
            }
            gpu.find_stop(freeze, &policy, &log)
        });
        found == Some(true)
    }

    /// Drops the host's stop if it is wrong, or if a lane is to bear it. Says whether it has.
    fn takes_over_stop(&mut self) -> bool {
        let Some(Stop { thread, reason }) = self.host.peek_stop() else { return false };
        match reason {
            Reason::NoneRunning if self.has_running_lane() => drop(self.host.take_stop()),
            // Whoever interrupts a running kernel wants to see that, and not the host waiting for it.
            Reason::Interrupted | Reason::Signal(Signal::INT)
                if self.host.runs_freely(thread.into())
                    && self.attempt(thread.pid, |gpu| gpu.interrupt(reason.clone()))
                        == Some(true) =>
            {
                self.host.take_stop();
                let run = Action::Run(Motion::Continue, None);
                let _ = self.host.resume(&mut |other| (other == thread).then(|| run.clone()));
                self.found = Some(thread.pid);
            }
            Reason::Exited(_) if self.host.processes().len() <= 1 && !self.has_met_driver => {
                self.has_met_driver = true;
                let start = self.vendor.symbols()[0];
                self.notices.push(format!(
                    "--gpu: the program never called {start}, so there was no GPU to debug"
                ));
                return false;
            }
            _ => return false,
        }
        true
    }

    fn observe(&mut self, event: Event) {
        match event {
            Event::Started(pid) | Event::Ended(pid) => self.forget(pid),
            // A child has the client's symbols and breakpoints, but cannot use its parent's GPUs.
            Event::Forked { parent, child } if self.code.contains_key(&parent) => {
                let news = self.code.entry(child).or_default();
                self.gpus.get(&parent).inspect(|gpu| news.withdraw(&gpu.device));
                self.changed.insert(child);
            }
            _ => {}
        }
    }

    pub(super) fn take_lane_stop(&mut self, pid: Pid) -> Option<Stop> {
        // Other waves may have moved with one that was stepped.
        self.attempt(pid, |gpu| gpu.device.suspend())?;
        let gpu = self.gpus.get_mut(&pid)?;
        let (tid, reason) = gpu.take_stop()?;
        if reason == Reason::Interrupted {
            self.set_interrupt(false);
        }
        let stop = Stop { thread: ThreadId { pid, tid }, reason };
        // lldb is told in the stop itself.
        if matches!(stop.reason, Reason::Signal(_)) && self.client == Client::Gdb {
            self.notices.extend(self.exception(stop.thread));
        }
        self.log.event(format_args!("reporting {stop:?}"));
        Some(stop)
    }

    pub(super) fn run_command(&mut self, command: &str) -> Option<String> {
        let (text, none) = match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["help"] => return Some(monitor::HELP.to_owned()),
            ["cuda", "report"] => {
                (self.for_each(|gpu| monitor::report(&mut gpu.device)), "No kernel is running.\n")
            }
            ["cuda", "thread", ref words @ ..] => match monitor::indices(words) {
                Some(indices) => (self.list(indices), "The GPU has no such thread at present.\n"),
                None => return Some(monitor::INDICES_USAGE.to_owned()),
            },
            _ => return None,
        };
        Some(if text.is_empty() { none.to_owned() } else { text })
    }

    fn list(&mut self, indices: [[u32; 3]; 2]) -> String {
        let run = if self.policy.non_stop {
            Run::Resumed(Motion::Continue)
        } else {
            Run::Held(Reason::Paused)
        };
        let is_lldb = self.client == Client::Lldb;
        self.for_each(|gpu| {
            let found = monitor::list(&mut gpu.device, indices, &run)?;
            // It learns of threads only at a stop.
            if is_lldb && gpu.due.is_none() {
                gpu.due = found.first().map(|&(tid, _)| (tid, Reason::Interrupted));
            }
            Ok(found.into_iter().map(|(tid, name)| format!("Thread {tid} is {name}\n")).collect())
        })
    }

    fn for_each(&mut self, mut answer: impl FnMut(&mut GpuProcess) -> Result<String>) -> String {
        let (pids, mut text) = (self.pids(), String::new());
        for &pid in &pids {
            let its = self.attempt(pid, &mut answer).unwrap_or_default();
            if pids.len() > 1 && !its.is_empty() {
                text += &format!("process {pid}:\n");
            }
            text += &its;
        }
        text
    }
}

impl Gpus for WithGpus {
    fn symbols(&self) -> &'static [&'static str] {
        self.vendor.symbols()
    }

    fn start(&mut self, pid: Pid, library: &LoadedFile) {
        if self.code.contains_key(&pid) {
            return;
        }
        self.code.insert(pid, CodeNews::default());
        let write = &mut |at, bytes: &[u8]| self.host.write(ThreadId::leader_of(pid), at, bytes);
        match self.vendor.start(pid, library, write) {
            Ok(driver) => {
                self.notices.extend((!self.has_met_driver).then(|| UNTRIED.to_owned()));
                self.gpus.insert(pid, GpuProcess::new(pid, driver));
            }
            Err(error) => {
                self.notices.push(format!("--gpu: process {pid} runs without it: {error}"))
            }
        }
        self.has_met_driver = true;
    }

    fn came_late(&mut self, pid: Pid) {
        self.code.insert(pid, CodeNews::default());
        self.has_met_driver = true;
        self.notices.push(format!(
            "--gpu: attaching to a GPU is not supported, and process {pid} has loaded its driver; \
             launch the program to debug its kernels"
        ));
    }

    fn take_code(&mut self, pid: Pid) -> Vec<CodeChange> {
        self.code.get_mut(&pid).map(|news| std::mem::take(&mut news.changes)).unwrap_or_default()
    }

    fn acknowledge(&mut self, pid: Pid, is_all_told: bool) {
        let Some(news) = self.code.get_mut(&pid).filter(|news| news.changes.is_empty()) else {
            return;
        };
        if is_all_told {
            news.unloaded.clear();
        }
        self.attempt(pid, |gpu| gpu.device.driver.acknowledge());
    }

    fn set_conditional(&mut self, conditional: &dyn Fn() -> Conditional) {
        for gpu in self.gpus.values_mut().filter(|gpu| !gpu.device.breakpoints.set.is_empty()) {
            gpu.device.breakpoints.conditional = conditional();
        }
    }
}
