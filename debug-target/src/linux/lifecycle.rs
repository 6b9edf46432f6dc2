//! How inferiors come and go: launch, attach, detach and kill.
//!
//! Each of these only sets a [`Phase`], and takes effect as later events are looked for.
//! So a process that is slow to stop or to die holds up no other client.

use std::path::PathBuf;
use std::rc::Rc;

use jitscope_inspect::process::Process;
use libc::c_int;

use super::Linux;
use super::inferior::{Inferior, Pending, Phase};
use super::thread::{State, Thread};
use crate::arch::native::Slots;
use crate::error::{Error, Result};
use crate::event::{Event, Policy, Reason};
use crate::ids::{Pid, ThreadId};
use crate::procfs;
use crate::signal::Signal;
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::{self, Status};
use crate::sys::spawn::Spawn;
use crate::target::Lifecycle;

const TRACE_ALL: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEVFORKDONE
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEEXIT;

impl Lifecycle for Linux {
    fn launch(&mut self, spawn: &Spawn, program: PathBuf, execs: usize) -> Result<Pid> {
        let failed = |source| Error::Launch { program: program.clone(), source };
        let child = spawn.fork().map_err(failed)?;
        let pid = child.pid;
        // With `EXITKILL`, not even SIGKILL for the server leaves the program orphaned.
        let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL;
        ptrace::seize(pid.leader(), options).map_err(failed)?;
        let phase = Phase::Launching { child, program: program.clone(), execs_left: execs };
        // A child that fails to execute is gone at once, so it is held until its memory is open.
        let inferior = Inferior::new(pid, phase, Rc::clone(&self.waits)).and_then(|inferior| {
            if let Phase::Launching { child, .. } = &inferior.phase {
                child.release().inspect_err(|_| self.waits.forget(pid))?;
            }
            Ok(inferior)
        });
        self.inferiors.insert(pid, inferior.inspect_err(|_| signals::kill(pid)).map_err(failed)?);
        Ok(pid)
    }

    fn attach(&mut self, pid: Pid) -> Result<()> {
        let failed = |why: String| Error::Attach { pid, why };
        let status = procfs::Status::read(pid.leader());
        let status = status.map_err(|_| failed("there is no such process".to_owned()))?;
        if let Some(owner) = status.process().filter(|&owner| owner != pid) {
            return Err(failed(format!("it is a thread of process {owner}")));
        } else if let Some(tracer @ 1..) = status.number("TracerPid", 0) {
            return Err(failed(format!("it is already traced by process {tracer}")));
        } else if status.is_zombie() {
            return Err(failed("it is a zombie: its first thread has ended".to_owned()));
        }
        let inferior = Inferior::new(pid, Phase::Attaching, Rc::clone(&self.waits));
        let seized = inferior.and_then(|it| ptrace::seize(pid.leader(), TRACE_ALL).map(|()| it));
        let mut inferior = seized.map_err(|error| {
            self.waits.forget(pid);
            failed(match Process::open_or_explain(pid) {
                Err(hidden @ jitscope_inspect::Error::NotDumpable(_)) => hidden.to_string(),
                _ => format!("{error}; check its owner and kernel.yama.ptrace_scope"),
            })
        })?;
        inferior.attached = true;
        let _ = ptrace::interrupt(pid.leader());
        inferior.seize_new_threads();
        self.inferiors.insert(pid, inferior);
        Ok(())
    }

    fn started(&mut self, pid: Pid) -> Option<Result<ThreadId>> {
        match self.inferiors.get(&pid) {
            Some(inferior) if inferior.is_live() => {
                Some(Ok(ThreadId { pid, tid: inferior.any_thread() }))
            }
            Some(_) => None,
            None => Some(Err(self.failure.take().unwrap_or(Error::NoProcess))),
        }
    }

    fn was_attached(&self, pid: Pid) -> Result<bool> {
        Ok(self.inferior(pid)?.attached)
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        let events = &self.inferior(pid)?.events;
        let children: Vec<_> = events.iter().filter_map(|event| event.reason.child()).collect();
        for pid in children.into_iter().chain([pid]) {
            self.inferiors.get_mut(&pid).map(Inferior::kill);
        }
        Ok(())
    }

    fn close(&mut self) {
        for inferior in self.inferiors.values_mut() {
            match inferior.phase {
                Phase::Detaching | Phase::Dying | Phase::Gone => {}
                _ if inferior.attached => inferior.start_detaching(),
                _ => inferior.kill(),
            }
        }
    }
}

impl Linux {
    /// Moves each inferior on to its next phase if it is ready.
    pub(super) fn settle(&mut self) {
        let events = self.inferiors.values().flat_map(|inferior| &inferior.events);
        let awaited: Vec<_> = events.filter_map(|event| event.reason.child()).collect();
        for inferior in self.inferiors.values_mut() {
            if matches!(inferior.phase, Phase::Unannounced) && !awaited.contains(&inferior.pid()) {
                inferior.start_detaching();
            }
            match inferior.phase {
                Phase::Launching { execs_left: 0, .. } | Phase::Attaching => {
                    self.failure = inferior.try_to_go_live().err().or(self.failure.take());
                }
                _ => {}
            }
            if matches!(inferior.phase, Phase::Detaching) {
                inferior.try_to_detach(&self.policy);
            }
            if inferior.is_live() && !inferior.is_known {
                inferior.is_known = true;
                self.changes.push_back(Event::Started(inferior.pid()));
            }
        }
        let gone = self.inferiors.extract_if(.., |_, it| matches!(it.phase, Phase::Gone));
        let gone: Vec<_> = gone.map(|(pid, _)| pid).collect();
        for &pid in &gone {
            self.waits.forget(pid);
            self.launches.iter_mut().for_each(|launches| launches.ended(pid));
            self.changes.push_back(Event::Ended(pid));
        }
        // The children that went unannounced with their parents are let go in turn.
        if !gone.is_empty() {
            self.settle();
        }
    }
}

impl Inferior {
    /// Deals with a stop on the way to the program.
    pub(super) fn launch_step(&mut self, status: Status) -> Result<()> {
        let leader = self.pid().leader();
        let Phase::Launching { execs_left, .. } = &mut self.phase else { return Ok(()) };
        let mut signal = None;
        match status {
            Status::Event(libc::PTRACE_EVENT_STOP) | Status::JobStop if *execs_left == 0 => {
                self.enter_program()?;
                return Ok(ptrace::set_options(leader, TRACE_ALL | libc::PTRACE_O_EXITKILL)?);
            }
            Status::Event(libc::PTRACE_EVENT_EXEC) => *execs_left = execs_left.saturating_sub(1),
            Status::Signal(received) => signal = Some(received),
            _ => {}
        }
        // The event comes inside `execve`. A stop just after it is a better place to begin: a step
        // from there executes an instruction, and the registers stay as they are written.
        if *execs_left == 0 {
            ptrace::interrupt(leader)?;
        }
        Ok(ptrace::restart(leader, Restart::Continue, signal)?)
    }

    /// Says whether there were any.
    fn seize_new_threads(&mut self) -> bool {
        let known = self.threads.len();
        for tid in procfs::threads(self.pid()) {
            // This fails for a thread that has ended, or that is ours already as a child of one.
            if !self.threads.contains_key(&tid) && ptrace::seize(tid, TRACE_ALL).is_ok() {
                self.add_thread(tid, None);
                let _ = ptrace::interrupt(tid);
            }
        }
        self.threads.len() > known
    }

    fn try_to_go_live(&mut self) -> Result<()> {
        // Only when all known threads are stopped can no other be on its way.
        if self.threads.is_empty() || !self.is_still() || self.attached && self.seize_new_threads()
        {
            return Ok(());
        }
        let first = self.any_thread();
        match (self.general(first), &self.phase) {
            (Err(Error::System(source)), Phase::Launching { program, .. }) => {
                let error = Error::Launch { program: program.clone(), source };
                self.kill();
                Err(error)
            }
            (Err(error), _) => {
                self.start_detaching();
                Err(Error::Attach { pid: self.pid(), why: error.to_string() })
            }
            (Ok(_), _) => {
                let is_signal =
                    |it: &Pending| it.tid == first && matches!(it.reason, Reason::Signal(_));
                let signal =
                    self.events.iter().position(is_signal).and_then(|at| self.events.remove(at));
                self.thread(first)?.reported = Some(signal.map_or(Reason::Started, |it| it.reason));
                self.phase = Phase::Live;
                Ok(())
            }
        }
    }

    fn kill(&mut self) {
        self.events.clear();
        if self.reaped {
            self.phase = Phase::Gone;
        } else {
            let foreign = self.threads.values().filter(|thread| thread.is_foreign);
            foreign.map(|thread| Pid(thread.id.tid.0)).chain([self.pid()]).for_each(signals::kill);
            self.phase = Phase::Dying;
        }
    }

    pub(super) fn start_detaching(&mut self) {
        self.hold();
        self.phase = Phase::Detaching;
    }

    fn try_to_detach(&mut self, policy: &Policy) {
        // A child that is held would keep a parent in `vfork` from ever stopping.
        self.events.retain(|event| event.reason.child().is_none());
        if !self.threads.values().all(Thread::is_stopped) {
            return;
        }
        self.remove_all_breakpoints();
        let events = std::mem::take(&mut self.events);
        // One that cannot be detached has been killed, and stays until its last status has come.
        self.threads.retain(|tid, thread| {
            let queued = events.iter().filter(|event| event.tid == *tid).map(|event| &event.reason);
            let due: Vec<Signal> = (queued.chain(&thread.reported))
                .filter_map(|reason| match *reason {
                    Reason::Signal(signal) if policy.kept_on_detach.contains(signal) => {
                        Some(signal)
                    }
                    Reason::Delivery(signal) => Some(signal),
                    _ => None,
                })
                .collect();
            thread.signals.splice(..0, due);
            thread.restart(Restart::Detach, Slots::default()).is_err()
        });
        self.threads.values_mut().for_each(|thread| thread.state = State::Stopping);
        if self.threads.is_empty() {
            self.phase = Phase::Gone;
        }
    }
}
