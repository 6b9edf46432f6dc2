//! Running a core, which ends at once where it began.

use std::path::PathBuf;

use super::{CudaCore, READ_ONLY};
use crate::backend::error::Result;
use crate::backend::interface::{Execution, Visit};
use crate::event::{Action, Policy, Reason, Stop, Syscalls, ThreadOptions};
use crate::ids::{NO_PROCESS, Pid, ThreadId, Threads};
use crate::sys::spawn::Spawn;

impl Execution for CudaCore {
    fn attend(&mut self, visit: Visit) {
        (self.client, self.policy, self.is_held) = (visit.client, Policy::attended(), true);
    }

    fn abandon(&mut self) {
        self.is_telling = false;
        self.reports.clear();
    }

    fn close(&mut self) {
        self.is_held = false;
    }

    fn policy(&mut self) -> &mut Policy {
        &mut self.policy
    }

    fn launch(&mut self, _: &Spawn, _: PathBuf, _: usize) -> Result<Pid> {
        Err(READ_ONLY)
    }

    fn attach(&mut self, _: Pid) -> Result<()> {
        Err(READ_ONLY)
    }

    fn started(&mut self, _: Pid) -> Option<Result<ThreadId>> {
        Some(Err(READ_ONLY))
    }

    fn detach(&mut self, _: Pid) -> Result<()> {
        self.close();
        Ok(())
    }

    fn kill(&mut self, pid: Pid) -> Result<()> {
        self.detach(pid)
    }

    fn holds(&self, pid: Pid) -> bool {
        self.is_held && pid == NO_PROCESS
    }

    fn is_empty(&self) -> bool {
        !self.is_held
    }

    fn resume(&mut self, actions: &[(Threads, Action)]) {
        let runs = |thread: &ThreadId| {
            let action = actions.iter().find(|(which, _)| which.contains(*thread));
            matches!(action, Some((_, Action::Run(..))))
        };
        let mut resumed: Vec<_> = self.all_threads().filter(runs).collect();
        if !self.policy.non_stop {
            let current = ThreadId { pid: NO_PROCESS, tid: self.current };
            resumed = vec![resumed.first().copied().filter(|_| !runs(&current)).unwrap_or(current)];
        }
        // Told of a trap, a client that steps would try again for ever.
        let stop = |thread: ThreadId| Stop {
            thread,
            reason: self.fault(thread.tid).unwrap_or(Reason::Interrupted),
        };
        let stops = resumed.into_iter().map(stop).collect();
        self.report_again(stops);
    }

    fn set_interrupt(&mut self, _: bool) {}

    fn halt(&mut self) {}

    fn is_still(&self) -> bool {
        true
    }

    fn is_at_rest(&mut self) -> bool {
        true
    }

    fn catch_syscalls(&mut self, _: Pid, _: Syscalls) -> Result<()> {
        Ok(())
    }

    fn set_thread_options(&mut self, _: &[(Threads, ThreadOptions)]) {}

    fn advance(&mut self) {}

    fn has_news(&self) -> bool {
        !self.is_telling && !self.reports.is_empty()
    }

    fn next_report(&mut self) -> Option<Stop> {
        self.is_telling = self.policy.non_stop && !self.reports.is_empty();
        self.reports.pop_front()
    }

    fn forget_reports(&mut self) {
        self.reports.clear();
    }

    fn stops(&mut self) -> Vec<Stop> {
        self.all_threads().map(|thread| Stop { thread, reason: self.reason(thread.tid) }).collect()
    }

    fn report_again(&mut self, stops: Vec<Stop>) {
        self.reports.extend(stops);
    }
}
