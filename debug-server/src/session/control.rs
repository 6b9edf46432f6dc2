//! Requests that start, resume, stop or end programs, and the replies that they wait for.
//!
//! In all-stop mode the reply to a resume is the next stop. In non-stop mode it is `OK`, and a stop
//! comes as a notification; the client then asks for further ones with `vStopped` until there are
//! none.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};

use super::{Answer, Client, Session};
use crate::host::{self, Foreground, Launch, Launcher};
use crate::ids::{Pid, Signal, ThreadId, Threads};
use crate::log::Log;
use crate::protocol::{Control, Link, Reply, Resume};
use crate::sys::signals::Exit;
use crate::target::{Action, Error, Motion, Reason, Result, Stop, Target};

pub(super) enum Awaited {
    /// In all-stop mode, the next stop. Other requests are served meanwhile.
    Stop,
    /// Every thread being stopped, to say why.
    Stillness,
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

impl super::Debuggee {
    /// Launches the launcher's command on the server's own terminal.
    pub(crate) fn launch(&mut self, log: &Log) -> Result<Pid> {
        let (pid, _) = launch(&mut self.target, &self.launcher, false, log)?;
        self.foreground = Foreground::lend(pid);
        Ok(pid)
    }
}

fn launch(
    target: &mut Target,
    launcher: &Launcher,
    with_terminal: bool,
    log: &Log,
) -> Result<(Pid, Option<host::Terminal>)> {
    let Launch { spawn, program, execs, terminal } =
        launcher.prepare(with_terminal).map_err(|source| Error::Launch {
            program: launcher.command.first().unwrap_or(&"a program".into()).into(),
            source,
        })?;
    let pid = target.launch(&spawn, program.clone(), execs)?;
    log.notice(format_args!("Process {} created; pid = {pid}", program.display()));
    Ok((pid, terminal))
}

impl Session {
    /// Whether the next request has to wait for the reply to the last.
    pub(crate) fn is_busy(&self) -> bool {
        self.dismissed || !matches!(self.awaited, None | Some(Awaited::Stop))
    }

    /// A descriptor that calls for [`Self::advance`] when it is readable.
    pub(crate) fn interest(&self) -> Option<BorrowedFd<'_>> {
        self.terminal
            .as_ref()
            .filter(|_| matches!(self.awaited, Some(Awaited::Stop)))
            .map(AsFd::as_fd)
    }

    pub(super) fn control(&mut self, request: Control, link: &mut Link) -> Answer {
        let non_stop = self.target.policy.non_stop;
        match request {
            Control::StopReason if non_stop => {
                self.target.forget_reports();
                let mut stops = self.target.stops();
                // gdb 13 crashes if the first round holds two stops, and takes a second round well.
                self.second_round = stops.split_off(stops.len().min(1));
                self.target.report_again(stops);
                return Ok(Some(self.next_report()));
            }
            Control::StopReason => {
                self.target.halt();
                self.awaited = Some(Awaited::Stillness);
            }
            Control::Resume(actions) => return self.resume(actions),
            Control::ResumeSelected { motion, signal, from } => {
                let which = if self.resumed.tid.is_some() { self.resumed } else { self.selected };
                let thread =
                    self.target.find(which).or_else(|_| self.target.find(Threads::default()))?;
                from.map(|address| self.move_thread(thread, address)).transpose()?;
                let others = (self.resumed, Resume::Run(Motion::Continue, 0));
                return self.resume(vec![(thread.into(), Resume::Run(motion, signal)), others]);
            }
            // gdb may be between two resumes of one command, and then still wants its interrupt.
            Control::Break if self.client == Client::Lldb && self.awaited.is_none() => {}
            Control::Break => self.target.interrupt(),
            Control::Interrupt => {
                self.target.interrupt();
                return Ok(Some(Reply::ok()));
            }
            Control::NextStop => {
                let reply = self.next_report();
                if reply == Reply::ok() {
                    self.target.report_again(std::mem::take(&mut self.second_round));
                }
                return Ok(Some(reply));
            }
            Control::Run(command) => self.run(command, Started::WithStop)?,
            Control::Arguments(command) => self.run(command, Started::WithOk)?,
            Control::LaunchSuccess => return self.inferior().map(|_| Some(Reply::ok())),
            Control::Restart => {
                self.kill_all()?;
                // This packet has no reply, even for a failure.
                let _ = self.run(Vec::new(), Started::Silently);
            }
            Control::Attach(pid) => self.attach(pid)?,
            Control::AttachByName(name) => match host::find_by_name(&name)[..] {
                [pid] => self.attach(pid)?,
                [] => return Err(Error::Refused("no process has that name")),
                _ => return Err(Error::Refused("several processes have that name; give a pid")),
            },
            Control::Detach(pid) => {
                let pid = pid.map_or_else(|| self.inferior().map(|inferior| inferior.pid()), Ok)?;
                self.target.detach(pid)?;
                self.await_end(vec![pid], Some(Reply::ok()));
            }
            Control::Kill(pid) => {
                // Without the multiprocess extensions gdb makes up a pid.
                let pid = if self.features.multiprocess { pid } else { self.inferior()?.pid() };
                self.target.kill(pid)?;
                self.await_end(vec![pid], Some(Reply::ok()));
            }
            Control::KillAll => {
                let pids = self.kill_all()?;
                let killed =
                    pids.first().filter(|_| self.client == Client::Lldb).map(|&pid| Stop {
                        thread: ThreadId::leader_of(pid),
                        reason: Reason::Exited(Exit::Signal(Signal::KILL)),
                    });
                let reply = killed.map(|stop| self.stop_reply(&stop));
                self.await_end(pids, reply);
            }
            Control::Input(bytes) => {
                self.terminal.as_ref().map(|terminal| terminal.write(&bytes)).transpose()?;
                return Ok(Some(Reply::ok()));
            }
            Control::Monitor(command) => return Ok(Some(self.monitor(&command, link))),
        }
        Ok(None)
    }

    fn resume(&mut self, actions: Vec<(Threads, Resume)>) -> Answer {
        let non_stop = self.target.policy.non_stop;
        if !non_stop && self.target.inferiors().next().is_none() {
            return Err(Error::NoProcess);
        }
        let numbering = self.client.numbering();
        let translate = |(which, action)| match action {
            Resume::Run(motion, signal) => (which, Action::Run(motion, numbering.decode(signal))),
            Resume::Pause => (which, Action::Pause),
        };
        for pid in self.target.resume(&actions.into_iter().map(translate).collect::<Vec<_>>()) {
            self.extension.resuming(pid);
        }
        self.awaited = (!non_stop).then_some(Awaited::Stop);
        Ok(non_stop.then(Reply::ok))
    }

    fn run(&mut self, mut command: Vec<OsString>, started: Started) -> Result<()> {
        let launcher = &mut self.host.launcher;
        // With no name for the program, the client means the last one.
        if command.first().is_some_and(|program| program.is_empty()) {
            command.splice(..1, launcher.command.first().cloned());
            command.truncate(if launcher.command.is_empty() { 0 } else { usize::MAX });
        }
        if !command.is_empty() {
            launcher.command = command;
        }
        let is_lldb = self.client == Client::Lldb;
        launcher.use_shell &= !is_lldb;
        let launched = launch(&mut self.target, launcher, is_lldb, &self.log);
        let (pid, terminal) = launched.inspect_err(|error| self.log.notice(error))?;
        self.terminal = terminal;
        if !is_lldb {
            self.foreground = None;
            self.foreground = Foreground::lend(pid);
        }
        self.awaited = Some(Awaited::Start(pid, started));
        Ok(())
    }

    fn attach(&mut self, pid: Pid) -> Result<()> {
        self.target.attach(pid).inspect_err(|error| self.log.notice(error))?;
        self.log.notice(format_args!("Attached; pid = {pid}"));
        let started =
            if self.target.policy.non_stop { Started::WithOkAndRunning } else { Started::WithStop };
        self.awaited = Some(Awaited::Start(pid, started));
        Ok(())
    }

    fn kill_all(&mut self) -> Result<Vec<Pid>> {
        let pids: Vec<_> = self.target.inferiors().map(|inferior| inferior.pid()).collect();
        pids.iter().try_for_each(|&pid| self.target.kill(pid))?;
        Ok(pids)
    }

    fn await_end(&mut self, pids: Vec<Pid>, reply: Option<Reply>) {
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
        self.target.advance(self.extension.as_mut());
        if self.target.is_empty() {
            self.foreground = None;
        }
        if let Some(awaited) = self.awaited.take() {
            self.awaited = self.settle(awaited, link);
        }
        if self.target.policy.non_stop && self.target.has_news() {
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
                let Some(stop) = self.target.next_report() else { return Some(awaited) };
                if self.client == Client::Lldb {
                    self.target.cancel_interrupt();
                }
                self.announce(&stop)
            }
            Awaited::Stillness if self.target.is_still() => self.last_stop(),
            Awaited::Start(pid, started) => match self.target.started(pid) {
                None => return Some(awaited),
                Some(Ok(thread)) => self.started(thread, started, link)?,
                Some(Err(error)) => {
                    self.log.notice(&error);
                    Some(self.error_reply(&error)).filter(|_| started != Started::Silently)?
                }
            },
            Awaited::End(pids, reply) if !pids.iter().any(|&pid| self.target.holds(pid)) => reply?,
            Awaited::Stillness | Awaited::End(..) => return Some(awaited),
        };
        self.send(link, &reply);
        None
    }

    fn started(&mut self, thread: ThreadId, started: Started, link: &mut Link) -> Option<Reply> {
        self.selected = thread.into();
        self.target.cancel_interrupt();
        match started {
            Started::WithStop => Some(self.last_stop()),
            Started::WithOk => Some(Reply::ok()),
            Started::WithOkAndRunning => {
                self.send(link, &Reply::ok());
                let process = Threads { pid: Some(thread.pid), tid: None };
                self.target.resume(&[(process, Action::Run(Motion::Continue, None))]);
                self.target.advance(self.extension.as_mut());
                None
            }
            Started::Silently => None,
        }
    }

    /// Sends lldb what its program has printed: all of it before a stop, and otherwise a little,
    /// so that a talkative program does not keep the server from anything else.
    fn forward_output(&self, link: &mut Link) {
        let Some(terminal) = &self.terminal else { return };
        let blocks = if self.target.has_news() { 256 } else { usize::from(!link.is_congested()) };
        for bytes in std::iter::from_fn(|| terminal.read()).take(blocks) {
            self.send(link, &Reply::new('O').hex(bytes));
        }
    }

    /// In all-stop mode a stop reply also selects its thread.
    fn announce(&mut self, stop: &Stop) -> Reply {
        match stop.reason {
            Reason::Exited(_) => self.forget(stop.thread.pid),
            Reason::ThreadExited(_) | Reason::NoneRunning => {}
            _ if self.target.policy.non_stop => {}
            _ => self.selected = stop.thread.into(),
        }
        self.stop_reply(stop)
    }

    fn next_report(&mut self) -> Reply {
        self.target.next_report().map_or_else(Reply::ok, |stop| self.announce(&stop))
    }

    /// The selected thread's stop, or for a new client that of the thread which has one.
    fn last_stop(&mut self) -> Reply {
        let stops = self.target.stops().into_iter();
        let selected = self.selected;
        match stops
            .min_by_key(|stop| (!selected.contains(stop.thread), stop.reason == Reason::Paused))
        {
            Some(stop) => self.announce(&stop),
            None => Reply::new("W00"),
        }
    }
}
