//! Waiting for children and tracees.

use std::io;
use std::rc::Rc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::backend::{self, Execution, Waits};
use crate::ids::Pid;
use crate::sys::signals::SignalFd;

pub(super) struct Children {
    pub(super) signals: SignalFd,
    pub(super) waits: Rc<Waits>,
}

impl Children {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { signals: SignalFd::new()?, waits: Rc::default() })
    }

    /// Files the statuses that have come, and says whether the server has been asked to end.
    pub(super) fn collect(&self) -> bool {
        let asked_to_end = self.signals.take();
        self.waits.drain();
        asked_to_end
    }

    /// Waits for a signal and nothing else, and then collects.
    pub(super) fn wait(&self) -> io::Result<bool> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], None))?;
        Ok(self.collect())
    }

    pub(super) fn await_start(&self, backend: &mut dyn Execution, pid: Pid) -> backend::Result<()> {
        loop {
            backend.advance();
            if let Some(outcome) = backend.started(pid) {
                return outcome.map(drop);
            } else if self.wait()? {
                self.close(backend);
                return Err(io::Error::from(io::ErrorKind::Interrupted).into());
            }
        }
    }

    /// Kills or detaches everything. A second request to end cuts the wait short.
    pub(super) fn close(&self, backend: &mut dyn Execution) {
        backend.close();
        backend.advance();
        while !backend.is_empty() && self.wait().is_ok_and(|asked_to_end| !asked_to_end) {
            backend.advance();
        }
    }
}
