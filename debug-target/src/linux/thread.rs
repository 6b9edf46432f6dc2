//! One traced thread: what the kernel is doing with it, and what the client has asked of it.

use std::io;

use crate::arch::native::{General, Slots};
use crate::error::{Error, Result};
use crate::event::{Motion, Reason, ThreadOptions};
use crate::ids::{Address, ThreadId};
use crate::signal::{Signal, SignalSet};
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Running,
    /// Running, with a status on its way.
    Stopping,
    /// Asleep in `vfork`. It cannot be stopped, and it stops by itself before it runs any code.
    InVfork,
    Stopped,
    /// Stopped on its way to receiving a signal, so a restart can carry one.
    AtSignal,
    /// Stopped at the start of `vfork`'s sleep.
    AtVfork,
    /// Stopped by job control, which a restart is to leave in force.
    AtJobStop,
}

pub(super) struct Thread {
    pub(super) id: ThreadId,
    /// Its place in the order of creation.
    pub(super) ordinal: u64,
    /// Whether the kernel counts it as another process, made by `clone` without `CLONE_THREAD`.
    pub(super) is_foreign: bool,
    /// Whether it is new, and waits unseen for the client to hear of it from the thread that made it.
    pub(super) is_unannounced: bool,
    pub(super) options: ThreadOptions,
    pub(super) state: State,
    /// How it was last restarted.
    pub(super) restarted: Restart,
    /// How it is to run. `None` while it is held.
    pub(super) motion: Option<Motion>,
    /// A stop that the client has asked for, to be reported unless the thread has a better reason.
    pub(super) requested_stop: Option<Reason>,
    /// What the client was last told, if the thread has not been resumed since.
    pub(super) reported: Option<Reason>,
    /// Signals for it to receive when it is next restarted.
    pub(super) signals: Vec<Signal>,
    /// Its arrival at this internal breakpoint has been given out.
    pub(super) seen_at: Option<Address>,
    /// It has hit the client's breakpoint here, and is not to stop.
    pub(super) skips_at: Option<Address>,
    /// What its debug registers hold.
    pub(super) slots: Slots,
    /// Its `pthread_t`, remembered for when it is running.
    pub(super) handle: Option<Address>,
    /// Looked up when it first matters. A thread has one from the start of its program, or never.
    pub(super) has_shadow_stack: Option<bool>,
    general: Option<General>,
}

impl Thread {
    /// A thread whose first stop is on its way.
    pub(super) fn new(id: ThreadId, ordinal: u64, motion: Option<Motion>) -> Self {
        Self {
            id,
            ordinal,
            is_foreign: false,
            is_unannounced: false,
            options: ThreadOptions::default(),
            state: State::Stopping,
            restarted: Restart::Continue,
            motion,
            requested_stop: None,
            reported: None,
            signals: Vec::new(),
            seen_at: None,
            skips_at: None,
            slots: Slots::default(),
            handle: None,
            has_shadow_stack: None,
            general: None,
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(self.state, State::Stopped | State::AtSignal | State::AtVfork | State::AtJobStop)
    }

    /// Whether it can execute nothing without the server's leave.
    pub(super) fn is_still(&self) -> bool {
        self.is_stopped() || self.state == State::InVfork
    }

    pub(super) fn is_stepping(&self) -> bool {
        matches!(self.motion, Some(Motion::Step(_)))
    }

    /// Whether the client is not looking at it, and is not about to.
    pub(super) fn runs_freely(&self) -> bool {
        self.motion == Some(Motion::Continue) && !self.is_pausing()
    }

    pub(super) fn is_pausing(&self) -> bool {
        self.requested_stop == Some(Reason::Paused)
    }

    /// Whether it has been killed where it stood, by `exit` or `exec` in another thread or by
    /// SIGKILL, and the status that says so is yet to be collected.
    pub(super) fn is_killed(&self) -> bool {
        let exiting = libc::SIGTRAP | libc::PTRACE_EVENT_EXIT << 8;
        self.is_stopped() && !ptrace::signal_info(self.id.tid).is_ok_and(|at| at.code() != exiting)
    }

    /// The client now believes it to be stopped.
    pub(super) fn hold(&mut self) {
        (self.motion, self.requested_stop, self.skips_at) = (None, None, None);
    }

    /// Notes a stop that the kernel has reported.
    pub(super) fn stopped(&mut self, state: State) {
        (self.state, self.general) = (state, None);
    }

    pub(super) fn interrupt(&mut self) {
        if self.state == State::Running {
            // If it is gone, its last status is on its way instead.
            let _ = ptrace::interrupt(self.id.tid);
            self.state = State::Stopping;
        }
    }

    /// Restarts it with these debug registers and the signals that it is due.
    pub(super) fn restart(&mut self, how: Restart, slots: Slots) -> io::Result<()> {
        if self.slots != slots {
            self.slots = slots;
            if let Err(error) = slots.write(self.id.tid) {
                tracing::warn!("cannot set the debug registers of thread {}: {error}", self.id.tid);
            }
        }
        let mut due = self.signals.drain(..);
        let carried = if self.state == State::AtSignal { due.next() } else { None };
        due.for_each(|signal| signals::signal_thread(self.id.tid, signal));
        self.restarted = how;
        if self.state == State::AtVfork {
            // Its registers cannot be read while it sleeps, and cannot change either.
            let _ = self.general();
            self.state = State::InVfork;
        } else {
            (self.state, self.general) = (State::Running, None);
        }
        ptrace::restart(self.id.tid, how, carried)
    }

    /// Blocks every signal but those that an instruction raises, so that the next step executes
    /// that instruction and not a handler. Returns the mask to put back.
    pub(super) fn block_signals(&self) -> io::Result<SignalSet> {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        let before = ptrace::blocked_signals(self.id.tid)?;
        let others =
            SignalSet::all_but([SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP].map(Signal));
        ptrace::set_blocked_signals(self.id.tid, SignalSet(before.0 | others.0))?;
        Ok(before)
    }

    pub(super) fn general(&mut self) -> Result<General> {
        match self.general {
            Some(general) => Ok(general),
            None if self.is_stopped() => Ok(*self.general.insert(General::read(self.id.tid)?)),
            None => Err(Error::Running(self.id.tid)),
        }
    }

    pub(super) fn set_general(&mut self, general: General) -> Result<()> {
        if self.general()? != general {
            // The kernel may refuse or adjust some values, so they are read back when wanted.
            self.general = None;
            general.write(self.id.tid)?;
        }
        Ok(())
    }

    pub(super) fn pc(&mut self) -> Option<Address> {
        self.general().ok().map(|general| general.pc())
    }

    pub(super) fn set_pc(&mut self, pc: Address) -> Result<()> {
        let mut general = self.general()?;
        general.set_pc(pc);
        general.write(self.id.tid)?;
        self.general = Some(general);
        Ok(())
    }
}
