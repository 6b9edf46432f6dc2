//! Requests that start, resume, stop or end programs.

use std::ffi::OsString;

use super::awaited::{Awaited, Started};
use super::{Answer, Session, debuggee};
use crate::backend::{Error, Result};
use crate::event::{Action, Motion, Reason, Stop};
use crate::host::{self, Lookout};
use crate::ids::{Pid, Signal, ThreadId, Threads};
use crate::protocol::{Client, Control, Link, Reply, Resume, Wanted};
use crate::sys::signals::Exit;

impl Session {
    pub(super) fn control(&mut self, request: Control, link: &mut Link) -> Answer {
        let non_stop = self.backend.policy().non_stop;
        match request {
            Control::StopReason if non_stop => return Ok(Some(self.first_round())),
            Control::StopReason => {
                self.backend.halt();
                self.awaited = Some(Awaited::Stillness);
            }
            Control::Resume(actions) => return self.resume(actions),
            Control::ResumeSelected { motion, signal, from } => {
                let which = if self.resumed.tid.is_some() { self.resumed } else { self.selected };
                let thread =
                    self.backend.find(which).or_else(|_| self.backend.find(Threads::default()))?;
                from.map(|address| self.move_thread(thread, address)).transpose()?;
                let others = (self.resumed, Resume::Run(Motion::Continue, 0));
                return self.resume(vec![(thread.into(), Resume::Run(motion, signal)), others]);
            }
            // gdb may be between two resumes of one command, and then still wants its interrupt.
            Control::Break if self.client == Client::Lldb && self.awaited.is_none() => {}
            Control::Break => self.backend.set_interrupt(true),
            Control::Interrupt => {
                self.backend.set_interrupt(true);
                return Ok(Some(Reply::ok()));
            }
            Control::NextStop => {
                let reply = self.next_report();
                if reply == Reply::ok() {
                    self.backend.report_again(std::mem::take(&mut self.second_round));
                }
                return Ok(Some(reply));
            }
            Control::Run(command) => self.run(command, Started::WithStop)?,
            Control::Arguments(command) => self.run(command, Started::WithOk)?,
            Control::LaunchSuccess => return self.process().map(|_| Some(Reply::ok())),
            Control::Restart => {
                self.kill_all()?;
                // This packet has no reply, even for a failure.
                let _ = self.run(Vec::new(), Started::Silently);
            }
            Control::Attach(pid) => self.awaited = Some(self.attach(pid)?),
            Control::AttachByName(name, wanted) => match (&host::find_by_name(&name)[..], wanted) {
                (&[], Wanted::Running) => return Err(Error::Refused("no process has that name")),
                (others, Wanted::Next) | (others @ [], _) => {
                    self.log.notice(format_args!("Waiting for {} to start", name.display()));
                    self.awaited = Some(Awaited::Arrival(Lookout::new(name, others)));
                }
                (&[pid], _) => self.awaited = Some(self.attach(pid)?),
                _ => return Err(Error::Refused("several processes have that name; give a pid")),
            },
            Control::Detach(pid) => {
                let pid = pid.map_or_else(|| self.process(), Ok)?;
                self.backend.detach(pid)?;
                self.await_end(vec![pid], Some(Reply::ok()));
            }
            Control::Kill(pid) => {
                // Without the multiprocess extensions gdb makes up a pid.
                let pid = if self.features.multiprocess { pid } else { self.process()? };
                self.backend.kill(pid)?;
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
                self.console.terminal().map(|terminal| terminal.write(&bytes)).transpose()?;
                return Ok(Some(Reply::ok()));
            }
            Control::Monitor(command) => return Ok(Some(self.monitor(&command, link))),
        }
        Ok(None)
    }

    /// Starts telling a non-stop client of every stopped thread.
    fn first_round(&mut self) -> Reply {
        self.backend.forget_reports();
        let mut stops = self.backend.stops();
        // gdb 13.1 crashes if this round holds two stops. Only later ones set thread options.
        if !self.backend.policy().thread_options {
            // As with its own gdbserver, it finds running the threads that nobody has asked to stop.
            let is_idle = |stop: &mut Stop| self.is_untouched && stop.reason == Reason::Paused;
            let run = |stop: Stop| (stop.thread.into(), Action::Run(Motion::Continue, None));
            self.backend.resume(&stops.extract_if(.., is_idle).map(run).collect::<Vec<_>>());
            self.second_round = stops.split_off(stops.len().min(1));
        }
        self.is_untouched = false;
        self.backend.report_again(stops);
        self.next_report()
    }

    fn resume(&mut self, actions: Vec<(Threads, Resume)>) -> Answer {
        let non_stop = self.backend.policy().non_stop;
        if !non_stop && self.backend.processes().is_empty() {
            return Err(Error::NoProcess);
        }
        self.is_untouched = false;
        let numbering = self.client.numbering();
        let translate = |(which, action)| match action {
            Resume::Run(motion, signal) => (which, Action::Run(motion, numbering.decode(signal))),
            Resume::Pause => (which, Action::Pause),
        };
        self.backend.resume(&actions.into_iter().map(translate).collect::<Vec<_>>());
        self.awaited = (!non_stop).then_some(Awaited::Stop);
        Ok(non_stop.then(Reply::ok))
    }

    fn run(&mut self, mut command: Vec<OsString>, started: Started) -> Result<()> {
        let launcher = &mut self.host.launcher;
        // With no name for the program, the client means the last one.
        if let (Some(program), Some(last)) = (command.first_mut(), launcher.command.first())
            && program.is_empty()
        {
            program.clone_from(last);
        }
        if command.first().is_some_and(|program| !program.is_empty() || self.parent.is_some()) {
            let line = command.get(1).filter(|_| self.features.argument_line).cloned();
            (launcher.command, launcher.typed_arguments) = (command, None);
            line.map(|line| launcher.type_arguments(line)).transpose()?;
        }
        if let Some(gdb) = &self.parent {
            gdb.complete(launcher).inspect_err(|error| self.log.complain(error))?;
        }
        let is_lldb = self.client == Client::Lldb;
        launcher.use_shell &= !is_lldb;
        let launched = debuggee::launch(
            self.backend.as_mut(),
            launcher,
            &mut self.console,
            is_lldb,
            &self.log,
        );
        let pid = launched.inspect_err(|error| self.log.complain(error))?;
        self.awaited = Some(Awaited::Start(pid, started));
        Ok(())
    }

    fn kill_all(&mut self) -> Result<Vec<Pid>> {
        let pids = self.backend.processes();
        pids.iter().try_for_each(|&pid| self.backend.kill(pid))?;
        Ok(pids)
    }
}
