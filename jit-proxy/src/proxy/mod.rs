//! The proxy itself: which of the target's events go up to the client, and which are made up.

mod intercepted;
mod target;

use std::collections::BTreeMap;
use std::rc::Rc;

use jitscope_debug_target::{Event, Freeze, Pid, Reason, Stop, Target, ThreadId};

use self::intercepted::{Intercepted, Ready};
use crate::client::{ClientConfig, JitMode};
use crate::monitor::Monitor;
use crate::process::Process;
use crate::script::Script;
use crate::synthetic::SymbolFile;

/// Over a target that is not [instrumented](Target::instrumented), or with no client, it changes nothing.
pub struct JitProxy {
    inner: Box<dyn Target>,
    client: Option<Rc<ClientConfig>>,
    monitor: Monitor,
    processes: BTreeMap<Pid, Process>,
    intercepted: Intercepted,
    /// For the engines that have no rendezvous. Only a client of merged entries gets it.
    library: Option<SymbolFile>,
}

impl JitProxy {
    pub fn new(inner: Box<dyn Target>) -> Self {
        Self {
            inner,
            client: None,
            monitor: Monitor::new(false, None),
            processes: BTreeMap::new(),
            intercepted: Intercepted::default(),
            library: None,
        }
    }

    /// Works for a client until that [disconnects](Target::disconnect).
    pub fn serve(&mut self, client: ClientConfig) {
        self.monitor = Monitor::new(client.mode != JitMode::Off, client.connect_url.clone());
        if client.mode == JitMode::Merge {
            let warn = |error: &_| client.warn(&format!("perf maps will not be read: {error}"));
            self.library = SymbolFile::with_rendezvous().inspect_err(warn).ok();
        }
        self.connect(client.client);
        self.client = Some(Rc::new(client));
    }

    /// Whether it answers lldb's packets about GPUs.
    pub fn has_accelerator_plugins(&mut self) -> bool {
        self.inner.instrumented().is_some()
    }

    /// The target for a second debugger, which shows GPU code objects. `None` if no runtime is running.
    pub fn accelerator_target(&mut self) -> Option<Box<dyn Target>> {
        self.monitor.accelerator_target()
    }

    fn find_event(&mut self, freeze: Freeze) -> Option<Event> {
        let may_stop = freeze != Freeze::All;
        loop {
            if may_stop && self.ready().is_some() {
                return Some(Event::Stop);
            }
            match self.inner.next_event(freeze.max(self.intercepted.freeze())) {
                Some(Event::Stop) if self.hides_stop() => {}
                Some(event) => {
                    self.observe(event);
                    if !matches!(event, Event::Hit(..) | Event::GpuCode(_)) {
                        return Some(event);
                    }
                }
                // Looking for events may have shown that an intercepted thread has stopped, or gone.
                None if may_stop
                    && (self.forget_ended() || self.ready().is_some() || self.interject()) => {}
                None => {
                    if freeze == Freeze::None && self.intercepted.is_empty() {
                        self.release_gpu_code();
                    }
                    return None;
                }
            }
        }
    }

    fn ready(&mut self) -> Option<Ready> {
        self.forget_ended();
        self.intercepted.ready(&*self.inner)
    }

    /// Says whether an intercepted thread has ended.
    fn forget_ended(&mut self) -> bool {
        let ended = self.intercepted.forget(|thread| self.inner.find(thread.into()).is_err());
        for thread in &ended {
            if let Some(process) = self.processes.get_mut(&thread.pid) {
                process.announcer.leave(thread.tid);
            }
        }
        !ended.is_empty()
    }

    /// Keeps up with the processes, and with what their engines do.
    fn observe(&mut self, event: Event) {
        let (Some(client), Some(target)) = (&self.client, self.inner.instrumented()) else {
            return;
        };
        self.monitor.observe(target, event);
        target.take_notices().iter().for_each(|line| client.say(line));
        let (pid, hit) = match event {
            Event::Stop => return,
            Event::GpuCode(pid) => {
                return self
                    .processes
                    .get_mut(&pid)
                    .into_iter()
                    .for_each(|it| it.take_gpu_code(target));
            }
            Event::Hit(thread, address) => (thread.pid, Some(address)),
            Event::Forked { parent, child } => {
                let forked = self.processes.get(&parent).map(|parent| (child, parent.fork(child)));
                return self.processes.extend(forked);
            }
            Event::Started(pid) | Event::Ended(pid) => {
                self.intercepted.forget(|thread| thread.pid == pid);
                self.processes.remove(&pid);
                if event == Event::Started(pid) {
                    self.processes.extend(Process::new(pid, client).map(|process| (pid, process)));
                }
                (pid, None)
            }
        };
        if let (Some(process), Some(monitored)) =
            (self.processes.get_mut(&pid), self.monitor.process(pid))
        {
            process.take_changes(target, monitored, hit);
        }
    }

    fn release_gpu_code(&mut self) {
        let is_only_process = self.processes.len() == 1;
        if let Some(target) = self.inner.instrumented() {
            self.processes.values_mut().for_each(|it| it.release_gpu_code(target, is_only_process));
        }
    }

    /// The client is resuming some threads, so its breakpoints are as it wants them.
    fn tell_gpus_of_conditions(&mut self) {
        let script = self.client.as_ref().and_then(|client| client.script.as_deref());
        if let Some(gpus) = self.inner.instrumented().and_then(|target| target.gpus()) {
            gpus.set_conditional(&|| script.map(Script::conditional).unwrap_or_default());
        }
    }

    /// Has the thread of the stop that was just found go on, if the client need not hear of that.
    fn hides_stop(&mut self) -> bool {
        let is_only_process = self.processes.len() == 1;
        let Some(target) = self.inner.instrumented() else { return false };
        let Some(stop) = target.peek_stop() else { return false };
        let pid = stop.thread.pid;
        let process = self.processes.get_mut(&pid).zip(self.monitor.process(pid));
        let is_hidden = process.is_some_and(|(process, monitored)| {
            process.hides(target, monitored, &stop, is_only_process)
        });
        if is_hidden {
            target.pass_stop();
            self.catch_syscalls(pid);
        }
        is_hidden
    }

    /// Has a process stop at its system calls, or no longer, from when its threads are next restarted.
    fn catch_syscalls(&mut self, pid: Pid) {
        let process = self.processes.get(&pid).zip(self.monitor.process(pid));
        if let Some(syscalls) = process.and_then(|(process, monitored)| process.syscalls(monitored))
            && let Some(system) = self.inner.system()
        {
            // The process may have just ended.
            let _ = system.catch_syscalls(pid, syscalls);
        }
    }

    /// Intercepts a thread though there is nothing to report, if some process's news cannot wait.
    fn interject(&mut self) -> bool {
        let is_only_process = self.processes.len() == 1;
        let (Some(target), Freeze::None) = (self.inner.instrumented(), self.intercepted.freeze())
        else {
            return false;
        };
        for (&pid, process) in &mut self.processes {
            if let Some(tid) = target.spare_thread(pid)
                && process.must_announce(target, is_only_process)
            {
                self.intercepted.begin(ThreadId { pid, tid }, false);
                return true;
            }
        }
        false
    }

    /// Takes the target's stop, unless synthetic stops may come first and must.
    fn take_real_stop(&mut self, may_announce: bool) -> Option<Stop> {
        if let Some(target) = self.inner.instrumented()
            && let Some(stop) = target.peek_stop().filter(|stop| is_looked_at(&stop.reason))
            && let Some(process) = self.processes.get_mut(&stop.thread.pid)
        {
            // A stop that the client did not expect would derail a step.
            let is_free = stop.reason != Reason::Paused
                && self.intercepted.freeze() == Freeze::None
                && target.runs_freely(stop.thread.into());
            if may_announce && is_free && process.must_announce_before(target, &stop) {
                self.intercepted.begin(stop.thread, matches!(stop.reason, Reason::Breakpoint(_)));
                return None;
            }
            process.reporting(target, &stop);
        }
        let stop = self.inner.take_stop();
        self.give_notices();
        stop
    }

    fn give_notices(&mut self) {
        if let (Some(client), Some(target)) = (&self.client, self.inner.instrumented()) {
            target.take_notices().iter().for_each(|line| client.say(line));
        }
    }

    fn take_synthetic_stop(&mut self, ready: Ready) -> Option<Stop> {
        let Ready { thread, motion, is_trapped, are_others_frozen } = ready;
        let target = self.inner.instrumented()?;
        let process = self.processes.get_mut(&thread.pid);
        let reason = process
            .and_then(|it| it.next_stop(target, thread, &motion, is_trapped, are_others_frozen));
        let Some(reason) = reason else {
            self.intercepted.end(target, thread);
            return None;
        };
        target.hold(thread.into());
        self.intercepted.hold(thread.into(), &reason);
        Some(Stop { thread, reason })
    }
}

/// Whether the user could look at a thread that has stopped so.
fn is_looked_at(reason: &Reason) -> bool {
    use Reason as R;
    !matches!(
        reason,
        R::Exec(_) | R::Exited(_) | R::ThreadCreated | R::ThreadExited(_) | R::NoneRunning
    )
}
