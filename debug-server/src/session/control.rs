//! Requests that start, resume, stop or end programs.

use std::ffi::OsString;

use jitscope_debug_target::{
    Action, Error, Exit, Motion, Pid, Reason, Result, Signal, Stop, Target, ThreadId, Threads,
};

use super::awaited::{Awaited, Started};
use super::{Answer, Session, debuggee};
use crate::host::{self, ProcessWaiter};
use crate::protocol::{AttachTo, Control, Link, Reply, Resume};
use crate::run_control::held_threads;

impl Session {
    pub(super) fn control(&mut self, request: Control, link: &mut Link) -> Answer {
        let non_stop = self.run_control.is_non_stop();
        match request {
            Control::StopReason if non_stop => return self.first_round().map(Some),
            Control::StopReason => {
                self.run_control.hold(&mut self.target);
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
            Control::Break if self.dialect.interrupt_lapses && self.awaited.is_none() => {}
            Control::Break => self.target.set_interrupt(true),
            Control::Interrupt => {
                self.target.set_interrupt(true);
                return Ok(Some(Reply::ok()));
            }
            Control::NextStop => {
                let reply = self.next_report();
                if reply == Reply::ok() {
                    self.run_control.report_again(std::mem::take(&mut self.second_round));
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
                (&[], AttachTo::Running) => return Err(Error::Refused("no process has that name")),
                (others, AttachTo::Next) | (others @ [], _) => {
                    self.log.notice(format_args!("Waiting for {} to start", name.display()));
                    self.awaited = Some(Awaited::Arrival(ProcessWaiter::new(name, others)));
                }
                (&[pid], _) => self.awaited = Some(self.attach(pid)?),
                _ => return Err(Error::Refused("several processes have that name; give a pid")),
            },
            Control::Detach(pid) => {
                let pid = pid.map_or_else(|| self.process(), Ok)?;
                self.target.detach(pid)?;
                self.run_control.forget_process(pid);
                self.await_end(vec![pid], Some(Reply::ok()));
            }
            Control::Kill(pid) => {
                // Without the multiprocess extensions gdb makes up a pid.
                let pid = if self.features.multiprocess { pid } else { self.process()? };
                self.kill(pid)?;
                self.await_end(vec![pid], Some(Reply::ok()));
            }
            Control::KillAll => {
                let pids = self.kill_all()?;
                let killed = pids.first().filter(|_| self.dialect.awaits_kill).map(|&pid| Stop {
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
    fn first_round(&mut self) -> Result<Reply> {
        self.run_control.forget_reports();
        let mut stops = held_threads(&self.target);
        // gdb 13 to 16 crash if this round holds two stops. Only later ones send arguments as one line.
        if !self.features.argument_line {
            // As with its own gdbserver, it finds running the threads that nobody has asked to stop.
            let is_idle = |stop: &mut Stop| self.is_untouched && stop.reason == Reason::Paused;
            let run = |stop: Stop| (stop.thread.into(), Action::Run(Motion::Continue, None));
            let actions: Vec<_> = stops.extract_if(.., is_idle).map(run).collect();
            self.run_control.resume(&mut self.target, &actions)?;
            self.second_round = stops.split_off(stops.len().min(1));
        }
        self.is_untouched = false;
        self.run_control.report_again(stops);
        Ok(self.next_report())
    }

    fn resume(&mut self, actions: Vec<(Threads, Resume)>) -> Answer {
        let non_stop = self.run_control.is_non_stop();
        if !non_stop && self.target.processes().is_empty() {
            return Err(Error::NoProcess);
        }
        self.is_untouched = false;
        let numbering = self.dialect.numbering;
        let translate = |(which, action)| match action {
            Resume::Run(motion, signal) => (which, Action::Run(motion, numbering.decode(signal))),
            Resume::Pause => (which, Action::Pause),
        };
        let mut actions: Vec<_> = actions.into_iter().map(translate).collect();
        if self.dialect.repeats_signals {
            self.drop_repeated_signals(&mut actions);
        }
        match self.run_control.resume(&mut self.target, &actions) {
            Err(error) if self.dialect.resume_must_stop => {
                return self.refusal_as_stop(&error).map(Some);
            }
            outcome => outcome?,
        }
        self.awaited = (!non_stop).then_some(Awaited::Stop);
        Ok(non_stop.then(Reply::ok))
    }

    /// A signal that is passed twice in a row, the second time at a breakpoint or after a step, came once.
    fn drop_repeated_signals(&mut self, actions: &mut [(Threads, Action)]) {
        let earlier = std::mem::take(&mut self.passed);
        for (which, action) in actions {
            let Action::Run(_, signal) = action else { continue };
            let Some(passed) = signal.map(|signal| (*which, signal)) else { continue };
            self.passed.push(passed);
            let thread = self.target.threads().into_iter().find(|it| Some(it.tid) == which.tid);
            let reason = thread.and_then(|thread| self.target.stop_reason(thread));
            if earlier.contains(&passed)
                && matches!(reason, Some(Reason::Breakpoint(_) | Reason::Step))
            {
                *signal = None;
            }
        }
    }

    fn run(&mut self, mut command: Vec<OsString>, started: Started) -> Result<()> {
        let launcher = &mut self.host.launcher;
        // With no name for the program, the client means the last one.
        if let (Some(program), Some(last)) = (command.first_mut(), launcher.command.first())
            && program.is_empty()
        {
            program.clone_from(last);
        }
        if command.first().is_some_and(|program| !program.is_empty()) {
            let line = command.get(1).filter(|_| self.features.argument_line).cloned();
            (launcher.command, launcher.typed_arguments) = (command, None);
            line.map(|line| launcher.type_arguments(line)).transpose()?;
        }
        let on_terminal = self.dialect.launches_on_terminal;
        launcher.use_shell &= !on_terminal;
        let launched =
            debuggee::launch(&mut self.target, launcher, &mut self.console, on_terminal, &self.log);
        let pid = launched.inspect_err(|error| self.log.complain(error))?;
        self.awaited = Some(Awaited::Start(pid, started));
        Ok(())
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        match self.target.lifecycle() {
            Some(lifecycle) => lifecycle.kill(pid)?,
            None => self.target.detach(pid)?,
        }
        self.run_control.forget_process(pid);
        Ok(())
    }

    fn kill_all(&mut self) -> Result<Vec<Pid>> {
        let pids = self.target.processes();
        pids.iter().try_for_each(|&pid| self.kill(pid))?;
        Ok(pids)
    }
}
