//! Keeping track of every descendant, so that none outlives its session.
//!
//! A program can leave its process group, but not its ancestors: a subreaper inherits each orphan
//! below it. So killing children until there are none kills the whole tree.

use std::{fs, io};

use jitscope_rpc_schema::Termination;
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

pub(super) struct Children {
    /// Left by whatever this process was before it ran jitscope.
    inherited: Vec<Pid>,
}

impl Children {
    pub(super) fn adopt_orphans() -> io::Result<Self> {
        match process::set_child_subreaper(Some(process::getpid())) {
            // qemu-user does not know the request.
            Err(Errno::INVAL) => tracing::warn!("a program's orphans will outlive its session"),
            outcome => outcome?,
        }
        Ok(Self { inherited: list() })
    }

    /// Collects one that has ended, if there is one.
    pub(super) fn reap(&mut self) -> Option<(Pid, Termination)> {
        let (child, status) = process::wait(WaitOptions::NOHANG).ok()??;
        self.inherited.retain(|&other| other != child);
        Some((child, termination(status)))
    }

    /// Kills and collects all descendants but those that `spare` picks, and theirs.
    pub(super) fn kill_all(&self, spare: impl Fn(Pid) -> bool) {
        loop {
            let mut killed = list();
            killed.retain(|&child| {
                !spare(child)
                    && !self.inherited.contains(&child)
                    && process::kill_process(child, Signal::KILL).is_ok()
            });
            if killed.is_empty() {
                return;
            }
            for child in killed {
                // If this is interrupted, the next round lists the child again.
                let _ = process::waitpid(Some(child), WaitOptions::empty());
            }
        }
    }
}

/// Only the main thread forks, and orphans go to it too.
fn list() -> Vec<Pid> {
    let listed = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    listed.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

fn termination(status: WaitStatus) -> Termination {
    match status.terminating_signal() {
        Some(signal) => Termination::Signalled(signal as u8),
        None => Termination::Exited(status.exit_status().unwrap_or_default() as u8),
    }
}
