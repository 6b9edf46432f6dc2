//! Waiting for children and tracees.

use std::io;
use std::rc::Rc;

use jitscope_debug_target::linux::Waits;
use jitscope_debug_target::sys::signals::SignalFd;
use jitscope_debug_target::{Error, Pid, Result, Target};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::run_control::advance_unattended;

pub(crate) struct Children {
    pub(crate) signals: SignalFd,
    pub(crate) waits: Rc<Waits>,
}

impl Children {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { signals: SignalFd::new()?, waits: Rc::default() })
    }

    /// Files the statuses that have come, and says whether the server has been asked to end.
    pub(crate) fn collect(&self) -> bool {
        let asked_to_end = self.signals.take();
        self.waits.drain();
        asked_to_end
    }

    /// Waits for a signal and nothing else, and then collects.
    pub(crate) fn wait(&self) -> io::Result<bool> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], None))?;
        Ok(self.collect())
    }

    pub(crate) fn await_start(&self, target: &mut dyn Target, pid: Pid) -> Result<()> {
        loop {
            advance_unattended(target);
            if let Some(outcome) = target.lifecycle().ok_or(Error::NoProcess)?.started(pid) {
                return outcome.map(drop);
            } else if self.wait()? {
                self.close(target);
                return Err(io::Error::from(io::ErrorKind::Interrupted).into());
            }
        }
    }

    /// Kills or detaches everything. A second request to end cuts the wait short.
    pub(crate) fn close(&self, target: &mut dyn Target) {
        target.disconnect();
        let Some(lifecycle) = target.lifecycle() else { return };
        lifecycle.close();
        advance_unattended(target);
        while !target.retained().is_empty() && self.wait().is_ok_and(|asked_to_end| !asked_to_end) {
            advance_unattended(target);
        }
    }
}
