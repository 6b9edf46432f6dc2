//! Waking an accelerator target's thread, which otherwise sleeps in `poll` on its connection.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{EventfdFlags, eventfd};

/// Readable from when it is rung until it is silenced. Neither can fail on an eventfd, but for
/// finding it so already.
pub(super) struct Bell {
    counter: OwnedFd,
    closed: AtomicBool,
}

impl Bell {
    pub(super) fn new() -> io::Result<Self> {
        let counter = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { counter, closed: AtomicBool::new(false) })
    }

    pub(super) fn ring(&self) {
        let _ = rustix::io::write(self, &1u64.to_ne_bytes());
    }

    pub(super) fn silence(&self) {
        let _ = rustix::io::read(self, &mut [0; 8]);
    }

    /// Tells the thread to end.
    pub(super) fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.ring();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counter.as_fd()
    }
}
