//! Setting the switches of the engines that the inferiors execute.

use std::fs::File;

use jitscope_engines::{Exec, Launches};

use super::inferior::{Inferior, Phase};
use crate::arch::native::General;
use crate::error::Result;
use crate::ids::{Pid, Tid};
use crate::procfs;
use crate::signal::Exit;
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::Status;

impl Inferior {
    /// Says whether `status` was of an `exec` that is now being repeated, and so is to be ignored.
    pub(super) fn repeats_exec(
        &self,
        tid: Tid,
        status: Status,
        launches: &mut Launches,
    ) -> Result<bool> {
        let pid = self.pid();
        let is_launch = matches!(self.phase, Phase::Launching { execs_left: 1, .. });
        match status {
            Status::Ended(Exit::CoreDump(_)) => launches.keep_files(pid),
            Status::Event(libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK) => {
                launches.forked(pid, Pid(ptrace::event_message(tid)?));
            }
            // A second event would not say which other thread has become the leader.
            Status::Event(libc::PTRACE_EVENT_EXEC)
                if (is_launch || self.is_live()) && ptrace::event_message(tid)? == pid.0 =>
            {
                let registers = General::read(tid)?;
                let memory =
                    &File::options().read(true).write(true).open(procfs::path(tid, "mem"))?;
                let exec = Exec { pid, memory, pc: registers.pc(), sp: registers.sp(), is_launch };
                if launches.executed(&exec) {
                    ptrace::restart(tid, Restart::Continue, None)?;
                    return Ok(true);
                }
            }
            _ => {}
        }
        Ok(false)
    }
}
