//! From wait statuses to events.
//!
//! This does at once what cannot wait: it keeps the list of threads, backs up the program counter
//! after a breakpoint, and lets dying threads die. Whether anyone cares is decided later.

use std::cell::RefCell;
use std::rc::Rc;

use super::Linux;
use super::inferior::{Inferior, Pending, Phase};
use super::space::Space;
use super::thread::State;
use crate::arch;
use crate::arch::native::{self, BREAKPOINT};
use crate::error::{Error, Result};
use crate::event::{Policy, Reason, Syscalls};
use crate::ids::{Address, Pid, Tid};
use crate::procfs;
use crate::signal::{Exit, Signal};
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::Status;

/// What a status means beyond its own inferior.
#[derive(Default)]
struct Consequences {
    children: Vec<Inferior>,
    lost_runner: bool,
    failure: Option<Error>,
}

impl Linux {
    pub(super) fn collect(&mut self) {
        let mut found = Consequences::default();
        loop {
            for inferior in self.inferiors.values_mut() {
                while let Some((tid, status)) = self.waits.take(inferior.pid()) {
                    self.log.event(format_args!("thread {tid}: {status:?}"));
                    let repeats = |it| inferior.repeats_exec(tid, status, it);
                    if let Some(Ok(true)) = self.launches.as_mut().map(repeats) {
                        continue;
                    }
                    inferior.follow_unwritten();
                    // A request fails if the thread has been killed since, and then another
                    // status follows.
                    if let Err(error) = inferior.collect(tid, status, &self.policy, &mut found) {
                        self.log.event(format_args!("thread {tid}: {error}"));
                    }
                }
            }
            if found.children.is_empty() {
                break;
            }
            self.inferiors.extend(found.children.drain(..).map(|child| (child.pid(), child)));
        }
        self.lost_runner |= found.lost_runner;
        self.failure = found.failure.or(self.failure.take());
    }
}

impl Inferior {
    fn collect(
        &mut self,
        tid: Tid,
        status: Status,
        policy: &Policy,
        found: &mut Consequences,
    ) -> Result<()> {
        match status {
            Status::Ended(exit) if tid == self.pid().leader() => self.process_ended(exit, found),
            Status::Ended(exit) => self.thread_ended(tid, exit, policy, found),
            // The only word of a leader that ends before its process: it cannot be reaped yet.
            Status::Event(libc::PTRACE_EVENT_EXIT) => {
                let exit = Exit::from_status(ptrace::event_message(tid).unwrap_or(0));
                self.thread_ended(tid, exit, policy, found);
                ptrace::restart(tid, Restart::Continue, None)?;
            }
            _ if matches!(self.phase, Phase::Launching { .. }) => self.launch_step(status)?,
            Status::Event(libc::PTRACE_EVENT_EXEC) if tid != self.pid().leader() => {
                self.thread(tid)?.stopped(State::Stopped);
                found.children.extend(self.split_off(tid, false));
                found.lost_runner = true;
            }
            Status::Event(libc::PTRACE_EVENT_EXEC) => self.executed(found)?,
            Status::Event(libc::PTRACE_EVENT_STOP) => self.paused(tid, State::Stopped, policy)?,
            // A client that resumes a thread means it to run. With no client, job control decides.
            Status::JobStop if policy.attended => self.paused(tid, State::Stopped, policy)?,
            Status::JobStop => self.paused(tid, State::AtJobStop, policy)?,
            Status::Event(event) => {
                let is_vfork = event == libc::PTRACE_EVENT_VFORK;
                self.thread(tid)?.stopped(if is_vfork { State::AtVfork } else { State::Stopped });
                self.finish_step_over(tid);
                if event == libc::PTRACE_EVENT_VFORK_DONE {
                    self.queue(tid, Reason::VforkDone);
                } else {
                    found.children.extend(self.cloned(tid, event, policy)?);
                }
            }
            Status::Syscall if self.passes_syscall_entry(tid)? => {}
            Status::Syscall => {
                self.thread(tid)?.stopped(State::Stopped);
                self.finish_step_over(tid);
                let number = self.general(tid)?.syscall();
                let entering = ptrace::is_entering_syscall(tid)?;
                let reason = if entering { Reason::SyscallEntry } else { Reason::SyscallReturn };
                self.queue(tid, reason(number));
            }
            Status::Signal(signal) => {
                self.thread(tid)?.stopped(State::AtSignal);
                let stepped_over = self.finish_step_over(tid);
                if let Some(reason) = self.explain(tid, signal, stepped_over, policy)? {
                    self.queue(tid, reason);
                }
            }
        }
        Ok(())
    }

    /// A thread must not be left at the start of a call that nobody wants to hear of. The client might
    /// change its registers, and so the call.
    fn passes_syscall_entry(&mut self, tid: Tid) -> Result<bool> {
        let passes = matches!(self.caught_syscalls, Syscalls::None | Syscalls::Returns)
            && ptrace::is_entering_syscall(tid)?;
        if passes {
            // Any stop uses up an interrupt.
            if self.thread(tid)?.state == State::Stopping {
                ptrace::interrupt(tid)?;
            }
            ptrace::restart(tid, Restart::Syscall, None)?;
        }
        Ok(passes)
    }

    pub(super) fn queue(&mut self, tid: Tid, reason: Reason) {
        self.events.push_back(Pending { tid, reason });
    }

    /// A thread has stopped because it was interrupted, or is new, or its process was sent SIGSTOP.
    fn paused(&mut self, tid: Tid, state: State, policy: &Policy) -> Result<()> {
        self.add_new_thread(tid, policy);
        let stepping_over = self.step_over.as_ref().is_some_and(|over| over.tid == tid);
        let is_attaching = matches!(self.phase, Phase::Attaching);
        let thread = self.thread(tid)?;
        // An interrupt overtakes the SIGTRAP of a breakpoint or step that has already happened.
        // The thread must receive that first, or it would be seen in the middle of an instruction.
        // Likewise a signal that was on its way when the server attached is worth showing.
        let is_overtaken = ptrace::queued_signals(tid).any(|queued| {
            let is_trap = queued.code() > 0 || native::is_step(&queued);
            (is_attaching || queued.signal() == Signal::TRAP && is_trap)
                && ptrace::blocked_signals(tid).is_ok_and(|set| !set.contains(queued.signal()))
        });
        if is_overtaken || stepping_over {
            thread.state = State::Stopping;
            ptrace::restart(tid, thread.restarted, None)?;
        } else {
            thread.stopped(state);
        }
        Ok(())
    }

    /// Makes a foreign thread a process of its own, to be detached.
    fn split_off(&mut self, tid: Tid, keeps_space: bool) -> Option<Self> {
        let mut thread = self.threads.remove(&tid)?;
        self.events.retain(|event| event.tid != tid);
        let mut alone = Self::new(Pid(tid.0), Phase::Unannounced, Rc::clone(&self.waits)).ok()?;
        if keeps_space {
            alone.space = Rc::clone(&self.space);
        }
        thread.id.pid = alone.pid();
        alone.threads.insert(tid, thread);
        Some(alone)
    }

    /// Foreign threads outlive the process and its `exec`.
    fn split_off_foreign_threads(&mut self, found: &mut Consequences) {
        let foreign = self.threads.values().filter(|thread| thread.is_foreign);
        for tid in foreign.map(|thread| thread.id.tid).collect::<Vec<_>>() {
            found.children.extend(self.split_off(tid, true));
        }
    }

    /// Whichever thread called `exec`, it is now the leader and the only one.
    fn executed(&mut self, found: &mut Consequences) -> Result<()> {
        self.split_off_foreign_threads(found);
        let leader = self.pid().leader();
        let former = Tid(ptrace::event_message(leader)?);
        let caller = self.threads.remove(&former);
        self.waits.forget_thread(former);
        self.threads.clear();
        self.events.retain(|event| matches!(event.reason, Reason::ThreadExited(_)));
        self.events.retain(|event| event.tid != leader);
        self.add_thread(leader, caller.and_then(|thread| thread.motion));
        self.enter_program()?;
        if self.is_live() {
            self.queue(leader, Reason::Exec(procfs::executable(leader)?));
        }
        Ok(())
    }

    /// Drops all that belonged to the memory that `exec` has replaced.
    pub(super) fn enter_program(&mut self) -> Result<()> {
        let leader = self.pid().leader();
        self.thread(leader)?.stopped(State::Stopped);
        self.space = Rc::new(RefCell::new(Space::open(leader)?));
        (self.watches, self.in_registers, self.unwritten, self.slots, self.step_over) =
            Default::default();
        (self.borrows_space, self.is_known) = (false, false);
        self.glibc.take();
        Ok(())
    }

    fn thread_ended(&mut self, tid: Tid, exit: Exit, policy: &Policy, found: &mut Consequences) {
        self.finish_step_over(tid);
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.events.retain(|event| event.tid != tid);
        if thread.motion.is_some() {
            found.lost_runner = true;
            // The end of a whole process is reported as that, and not as its leader's.
            let is_wanted = policy.thread_events || thread.options.exit;
            if is_wanted && (tid != self.pid().leader() || !self.is_ending()) {
                self.queue(tid, Reason::ThreadExited(exit));
            }
        }
    }

    /// Whether the process is on its way out, though it has not been reaped.
    pub(super) fn is_ending(&self) -> bool {
        self.threads.values().all(|thread| thread.is_foreign || thread.is_killed())
    }

    fn process_ended(&mut self, exit: Exit, found: &mut Consequences) {
        self.reaped = true;
        self.split_off_foreign_threads(found);
        self.threads.clear();
        self.step_over = None;
        self.events.retain(|event| matches!(event.reason, Reason::ThreadExited(_)));
        match &self.phase {
            Phase::Live => return self.queue(self.pid().leader(), Reason::Exited(exit)),
            Phase::Launching { child, program, .. } => {
                found.failure = Some(match child.failure() {
                    Some(source) => Error::Launch { program: program.clone(), source },
                    None => Error::Startup(exit),
                });
            }
            Phase::Attaching => {
                found.failure = Some(Error::Attach { pid: self.pid(), why: format!("it {exit}") });
            }
            _ => {}
        }
        self.phase = Phase::Gone;
    }

    /// Finds out what raised a signal. `stepped_over` is the site that the thread was stepping over.
    fn explain(
        &mut self,
        tid: Tid,
        signal: Signal,
        stepped_over: Option<Address>,
        policy: &Policy,
    ) -> Result<Option<Reason>> {
        let info = ptrace::signal_info(tid)?;
        let thread = self.thread(tid)?;
        let stepped = thread.restarted == Restart::Step;
        if info.is_ours() {
            return Ok(Some(Reason::Delivery(signal)));
        } else if signal != Signal::TRAP {
            return Ok(Some(Reason::Signal(signal)));
        } else if let Some(watch) = thread.slots.fired(tid, &info) {
            return Ok(Some(Reason::Hardware(watch)));
        }
        Ok(Some(match info.code() {
            _ if stepped && native::is_step(&info) => Reason::Step,
            // A step into a signal handler ends with a notice that only looks like a signal.
            libc::SIGTRAP if stepped => {
                thread.state = State::Stopped;
                if !policy.steps_end_at_handlers {
                    return Ok(None);
                }
                Reason::Step
            }
            _ if native::is_breakpoint(&info) => {
                let address = thread.general()?.pc() - arch::host().breakpoint_overshoot;
                let is_lifted = stepped_over == Some(address);
                if self.is_programs_trap(address, is_lifted, policy) {
                    return Ok(Some(Reason::Signal(signal)));
                } else if is_lifted {
                    // Under the site was a trap of the program's own, which the site stands for.
                    self.thread(tid)?.set_pc(address + BREAKPOINT.len() as u64)?;
                    return Ok(Some(Reason::Step));
                }
                self.thread(tid)?.set_pc(address)?;
                Reason::Breakpoint(address)
            }
            _ => Reason::Signal(signal),
        }))
    }

    /// A trap with no site behind it is the program's own, or from a site that was just removed.
    fn is_programs_trap(&self, address: Address, is_lifted: bool, policy: &Policy) -> bool {
        let has_site = self.space.borrow().site(address).is_some();
        let is_like_ours = || self.read_array(address).ok() == Some(BREAKPOINT);
        (is_lifted || !has_site) && native::is_other_trap(self, address)
            || !is_lifted && !has_site && !policy.own_breakpoints && is_like_ours()
    }
}
