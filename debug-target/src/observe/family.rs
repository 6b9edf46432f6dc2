//! Following a command and all its descendants, and setting the switches of the engines among them.

use std::ffi::c_int;
use std::fs::File;
use std::io;

use jitscope_engines::{Exec, Launches};

use super::thread;
use super::untraced::{Reason, Untraced};
use crate::arch::native::General;
use crate::ids::{Pid, Tid};
use crate::procfs;
use crate::signal::{Exit, Signal};
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::{self, Status};

const FOLLOW: c_int = libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;

/// The thread waits while each method runs.
pub trait Observer {
    /// Whether it is to hear of every thread that exits.
    const WANTS_EXITS: bool = false;

    /// A thread is about to take a signal. Says whether it is to hear when that thread exits.
    fn signalled(&mut self, _tid: Tid, _signal: Signal) -> bool {
        false
    }

    /// A thread is about to exit, and its memory is still there.
    fn exiting(&mut self, tid: Tid, exit: Exit);

    /// The command has stopped, as after Ctrl-Z.
    fn suspended(&mut self) {}

    /// A thread has gone, or has executed another program.
    fn forget(&mut self, _tid: Tid) {}

    /// A line for the user, about an engine's switches.
    fn notice(&mut self, _line: String) {}
}

/// It must stay on the thread that made it, whose end lets go of all who are left.
pub struct Family<O> {
    root: Pid,
    launches: Launches,
    untraced: Untraced,
    observer: O,
}

impl<O: Observer> Family<O> {
    /// `root` has one thread, and has yet to execute the command.
    pub fn seize(root: Pid, launches: Launches, observer: O) -> io::Result<Self> {
        let exits = if O::WANTS_EXITS { libc::PTRACE_O_TRACEEXIT } else { 0 };
        ptrace::seize(root.leader(), FOLLOW | exits)?;
        Ok(Self { root, launches, untraced: Untraced::default(), observer })
    }

    /// Returns when the root has ended. `None` if it has been let go instead.
    pub fn follow(mut self) -> Option<Exit> {
        loop {
            match signals::peek()? {
                (tid, Status::Ended(exit)) if tid == self.root.leader() => {
                    self.ended(tid, exit);
                    // By the time that its parent hears, the engines' files have gone.
                    drop(self);
                    signals::reap(tid);
                    return Some(exit);
                }
                (tid, Status::Ended(exit)) => {
                    self.ended(tid, exit);
                    signals::reap(tid);
                }
                (tid, status) => {
                    // A request fails if the thread has been killed, and then its end comes next.
                    let (how, signal) =
                        self.stopped(tid, status).unwrap_or((Restart::Continue, None));
                    let _ = ptrace::restart(tid, how, signal);
                }
            }
        }
    }

    fn ended(&mut self, tid: Tid, exit: Exit) {
        if let Exit::CoreDump(_) = exit {
            self.launches.keep_files(Pid(tid.0));
        }
        self.launches.ended(Pid(tid.0));
        self.observer.forget(tid);
    }

    fn stopped(&mut self, tid: Tid, status: Status) -> io::Result<(Restart, Option<Signal>)> {
        match status {
            Status::Signal(signal) => {
                if self.observer.signalled(tid, signal) {
                    let _ = ptrace::set_options(tid, FOLLOW | libc::PTRACE_O_TRACEEXIT);
                }
                // Without a tracer, a signal that is ignored wakes nobody.
                let _ = thread::undo_interruption(tid, None);
                return Ok((Restart::Continue, Some(signal)));
            }
            Status::JobStop => {
                if tid == self.root.leader() {
                    self.observer.suspended();
                }
                return Ok((Restart::Listen, None));
            }
            Status::Event(libc::PTRACE_EVENT_EXEC) => {
                return Ok((self.executed(Pid(tid.0))?, None));
            }
            Status::Event(libc::PTRACE_EVENT_EXIT) => {
                self.observer.exiting(tid, Exit::from_status(ptrace::event_message(tid)?));
            }
            Status::Event(libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK)
                if self.launches.has_files() =>
            {
                let parent = procfs::Status::read(tid)?.process().unwrap_or(Pid(tid.0));
                self.launches.forked_traced(parent, Pid(ptrace::event_message(tid)?));
            }
            _ => {}
        }
        Ok((Restart::Continue, None))
    }

    fn executed(&mut self, pid: Pid) -> io::Result<Restart> {
        // If the thread has taken its leader's id, the kernel refuses every request until then.
        signals::reap(pid.leader());
        self.observer.forget(pid.leader());
        let reason = self.untraced.reason(pid);
        if reason == Some(Reason::Traces) {
            return Ok(Restart::Detach);
        }
        let registers = General::read(pid.leader())?;
        let memory =
            &File::options().read(true).write(true).open(procfs::path(pid.leader(), "mem"))?;
        let exec = Exec { pid, memory, pc: registers.pc(), sp: registers.sp(), is_launch: false };
        if reason == Some(Reason::Privileged) {
            return exec.repeat().map(|()| Restart::Detach);
        }
        self.launches.executed(&exec);
        self.launches.take_notices().into_iter().for_each(|line| self.observer.notice(line));
        Ok(Restart::Continue)
    }
}
