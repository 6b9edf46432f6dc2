//! Replies that wait for a process, and stops that the client has not asked for.
//!
//! In all-stop mode the reply to a resume is the next stop. In non-stop mode it is `OK`, and a stop
//! comes as a notification; the client then asks for further ones with `vStopped` until there are
//! none.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use jitscope_debug_target::{Action, Motion, Pid, Reason, Result, Stop, Target, ThreadId, Threads};

use super::Session;
use crate::host::{Console, ProcessWaiter};
use crate::protocol::{Link, Reply};
use crate::run_control::held_threads;

pub(super) enum Awaited {
    /// In all-stop mode, the next stop. Other requests are served meanwhile.
    Stop,
    /// Every thread being stopped, to say why.
    Stillness,
    /// A process to attach to.
    Arrival(ProcessWaiter),
    Start(Pid, Started),
    /// These processes being gone, and then the reply if there is one.
    End(Vec<Pid>, Option<Reply>),
}

/// How to say that a process is ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Started {
    WithStop,
    WithOk,
    /// With `OK`, leaving it running: an attach in non-stop mode.
    WithOkAndRunning,
    Silently,
}

impl Session {
    /// Whether the next request has to wait for the reply to the last.
    pub(crate) fn is_busy(&self) -> bool {
        self.dismissed || !matches!(self.awaited, None | Some(Awaited::Stop))
    }

    /// When to call [`Self::advance`] though nothing has happened.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        if let Some(Awaited::Arrival(waiter)) = &self.awaited {
            Some(waiter.next_look)
        } else {
            None
        }
    }

    /// A descriptor that calls for [`Self::advance`] when it is readable.
    pub(crate) fn interest(&self) -> Option<BorrowedFd<'_>> {
        self.console
            .terminal()
            .filter(|_| matches!(self.awaited, Some(Awaited::Stop)))
            .map(AsFd::as_fd)
    }

    pub(super) fn attach(&mut self, pid: Pid) -> Result<Awaited> {
        self.lifecycle()?.attach(pid).inspect_err(|error| self.log.complain(error))?;
        self.log.notice(format_args!("Attached; pid = {pid}"));
        let started = if self.run_control.is_non_stop() {
            Started::WithOkAndRunning
        } else {
            Started::WithStop
        };
        Ok(Awaited::Start(pid, started))
    }

    pub(super) fn await_end(&mut self, pids: Vec<Pid>, reply: Option<Reply>) {
        pids.iter().for_each(|&pid| self.forget(pid));
        self.awaited = Some(Awaited::End(pids, reply));
    }

    fn forget(&mut self, pid: Pid) {
        if self.selected.pid == Some(pid) {
            self.selected = Threads::default();
        }
        self.allocations.retain(|(owner, _), _| *owner != pid);
    }

    /// Lets the target do what it can, and sends whatever the client has been waiting for.
    pub(crate) fn advance(&mut self, link: &mut Link) {
        self.run_control.advance(&mut self.target);
        if let Some(awaited) = self.awaited.take() {
            self.awaited = self.settle(awaited, link);
        }
        if self.target.retained().is_empty() {
            self.console = Console::Inherited;
        }
        if self.run_control.is_non_stop() && self.run_control.has_news() {
            let notification = Reply::new("Stop:").append(&self.next_report());
            self.log.packet("->", notification.bytes());
            link.notify(&notification);
        }
    }

    /// Replies if the time has come. Otherwise gives back what is still awaited.
    fn settle(&mut self, awaited: Awaited, link: &mut Link) -> Option<Awaited> {
        let reply = match awaited {
            Awaited::Stop => {
                self.forward_output(link);
                let Some(stop) = self.run_control.next_report() else { return Some(awaited) };
                if self.dialect.interrupt_lapses {
                    self.target.set_interrupt(false);
                }
                self.announce(&stop)
            }
            Awaited::Stillness if self.target.is_still(Threads::default()) => self.last_stop(),
            Awaited::Arrival(mut waiter) => match waiter.look().map(|pid| self.attach(pid)) {
                None => return Some(Awaited::Arrival(waiter)),
                Some(Ok(start)) => return Some(start),
                Some(Err(error)) => self.error_reply(&error),
            },
            Awaited::Start(pid, started) => match self.target.lifecycle()?.started(pid) {
                None => return Some(awaited),
                Some(Ok(thread)) => self.started(thread, started, link)?,
                Some(Err(error)) => {
                    self.log.complain(&error);
                    Some(self.error_reply(&error)).filter(|_| started != Started::Silently)?
                }
            },
            Awaited::End(pids, reply)
                if !self.target.retained().iter().any(|pid| pids.contains(pid)) =>
            {
                reply?
            }
            Awaited::Stillness | Awaited::End(..) => return Some(awaited),
        };
        self.send(link, &reply);
        None
    }

    fn started(&mut self, thread: ThreadId, started: Started, link: &mut Link) -> Option<Reply> {
        self.selected = thread.into();
        self.target.set_interrupt(false);
        match started {
            Started::WithStop => Some(self.last_stop()),
            Started::WithOk => Some(Reply::ok()),
            Started::WithOkAndRunning => {
                self.send(link, &Reply::ok());
                let actions = [(thread.pid.into(), Action::Run(Motion::Continue, None))];
                if let Err(error) = self.run_control.resume(&mut self.target, &actions) {
                    self.log.complain(error);
                }
                self.run_control.advance(&mut self.target);
                None
            }
            Started::Silently => None,
        }
    }

    /// Sends lldb what its program has printed: all of it before a stop, and otherwise a little,
    /// so that a talkative program does not keep the server from anything else.
    fn forward_output(&self, link: &mut Link) {
        let Some(terminal) = self.console.terminal() else { return };
        let blocks =
            if self.run_control.has_news() { 256 } else { usize::from(!link.is_congested()) };
        for bytes in std::iter::from_fn(|| terminal.read()).take(blocks) {
            self.send(link, &Reply::new('O').hex(bytes));
        }
    }

    /// In all-stop mode a stop reply also selects its thread.
    fn announce(&mut self, stop: &Stop) -> Reply {
        match stop.reason {
            Reason::Exited(_) => self.forget(stop.thread.pid),
            Reason::ThreadExited(_) | Reason::NoneRunning => {}
            _ if self.run_control.is_non_stop() => {}
            _ => self.selected = stop.thread.into(),
        }
        let reply = self.stop_reply(stop);
        let is_for_lldb = self.dialect.has_lldb_stops && reply.bytes().starts_with(b"T");
        if is_for_lldb { self.add_process_for_lldb(reply, stop.thread.pid) } else { reply }
    }

    pub(super) fn next_report(&mut self) -> Reply {
        self.run_control.next_report().map_or_else(Reply::ok, |stop| self.announce(&stop))
    }

    /// The selected thread's stop, or for a new client that of the thread which has one.
    fn last_stop(&mut self) -> Reply {
        let stops = held_threads(&self.target).into_iter();
        let selected = self.selected;
        match stops
            .min_by_key(|stop| (!selected.contains(stop.thread), stop.reason == Reason::Paused))
        {
            Some(stop) => self.announce(&stop),
            None => Reply::new("W00"),
        }
    }
}
