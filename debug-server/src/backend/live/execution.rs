//! Running live processes.

use std::path::PathBuf;
use std::rc::Rc;

use super::Live;
use crate::backend::error::Result;
use crate::backend::follow::{Follower, JitPolicy};
use crate::backend::interface::{Execution, JitHelp, Visit};
use crate::backend::merge::{Audience, Merger, Merging};
use crate::backend::ptrace::Unobserved;
use crate::event::{Action, Policy, Stop, Syscalls, ThreadOptions};
use crate::ids::{Pid, ThreadId, Threads};
use crate::protocol::Client;
use crate::sys::spawn::Spawn;

impl Execution for Live {
    fn attend(&mut self, Visit { client, jit, script, connect_url, .. }: Visit) {
        let policy = match jit {
            JitHelp::None => JitPolicy::Ignore,
            JitHelp::Rescue => JitPolicy::Rescue(client),
            JitHelp::Merge => JitPolicy::Record,
        };
        self.follower = Follower::new(policy, connect_url);
        let audience = Audience { client, script, log: Rc::clone(&self.log) };
        self.merger = (jit == JitHelp::Merge).then(|| Merger::new(audience));
        self.tracer.attend();
        self.tracer.policy.all_at_once = client == Client::Lldb;
        self.tracer.policy.steps_in_place = client == Client::Lldb;
        self.tracer.policy.quiet_clones_are_threads = client == Client::Gdb;
    }

    fn abandon(&mut self) {
        self.tracer.abandon();
        self.follower = Follower::new(JitPolicy::Ignore, None);
        self.merger = None;
    }

    fn close(&mut self) {
        self.abandon();
        self.tracer.close();
    }

    fn policy(&mut self) -> &mut Policy {
        &mut self.tracer.policy
    }

    fn launch(&mut self, spawn: &Spawn, program: PathBuf, execs: usize) -> Result<Pid> {
        self.tracer.launch(spawn, program, execs)
    }

    fn attach(&mut self, pid: Pid) -> Result<()> {
        self.tracer.attach(pid)
    }

    fn started(&mut self, pid: Pid) -> Option<Result<ThreadId>> {
        self.tracer.started(pid)
    }

    fn detach(&mut self, pid: Pid) -> Result<()> {
        self.tracer.detach(pid)
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.tracer.kill(pid)
    }

    fn holds(&self, pid: Pid) -> bool {
        self.tracer.holds(pid)
    }

    fn is_empty(&self) -> bool {
        self.tracer.is_empty()
    }

    fn resume(&mut self, actions: &[(Threads, Action)]) {
        for pid in self.tracer.resume(actions) {
            self.follower.resuming(pid);
            if let (Some(merger), Ok(inferior)) = (&mut self.merger, self.tracer.inferior(pid)) {
                merger.resuming(inferior);
            }
        }
    }

    fn set_interrupt(&mut self, is_wanted: bool) {
        self.tracer.set_interrupt(is_wanted);
    }

    fn halt(&mut self) {
        self.tracer.halt();
    }

    fn is_still(&self) -> bool {
        self.tracer.is_still()
    }

    fn is_at_rest(&mut self) -> bool {
        self.tracer.is_at_rest()
    }

    fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()> {
        self.tracer.inferior(pid)?.caught_syscalls = syscalls;
        Ok(())
    }

    fn set_thread_options(&mut self, options: &[(Threads, ThreadOptions)]) {
        self.tracer.set_thread_options(options);
    }

    fn advance(&mut self) {
        if let Some(merger) = &mut self.merger {
            self.tracer.advance(&mut Merging { follower: &mut self.follower, merger });
        } else if self.tracer.policy.attended {
            self.tracer.advance(&mut self.follower);
        } else {
            self.tracer.advance(&mut Unobserved);
        }
    }

    fn has_news(&self) -> bool {
        self.tracer.has_news()
    }

    fn next_report(&mut self) -> Option<Stop> {
        self.tracer.next_report()
    }

    fn forget_reports(&mut self) {
        self.tracer.forget_reports();
    }

    fn stops(&mut self) -> Vec<Stop> {
        self.tracer.stops()
    }

    fn report_again(&mut self, stops: Vec<Stop>) {
        self.tracer.report_again(stops);
    }
}
