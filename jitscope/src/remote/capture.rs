//! Keeping an executor's output in this process until it is asked for.
//!
//! A thread empties the two pipes, so that the program never waits. Whoever takes the output empties
//! them once more, and so has all that was written before.

use std::io::{self, PipeReader};
use std::mem;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{ioctl_fionread, retry_on_intr};

/// What an executor has written since its output was last [taken](super::Process::take_output).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error, with any crash report.
    pub stderr: Vec<u8>,
    /// How many bytes of the two came after their limit, and were not kept.
    pub dropped: u64,
}

pub(super) struct Capture {
    pipes: [PipeReader; 2],
    /// For each stream.
    limit: usize,
    kept: Mutex<Output>,
}

impl Capture {
    /// Also returns what is to be standard output and error.
    pub(super) fn start(limit: usize) -> io::Result<(Arc<Self>, [OwnedFd; 2])> {
        let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
        let capture = Arc::new(Self { pipes: [stdout, stderr], limit, kept: Mutex::default() });
        let reader = Arc::clone(&capture);
        thread::Builder::new().name("jitscope-capture".into()).spawn(move || reader.run())?;
        Ok((capture, [to_stdout.into(), to_stderr.into()]))
    }

    pub(super) fn take(&self) -> Output {
        mem::take(&mut self.drain())
    }

    /// Ends when nobody can write any more.
    fn run(&self) {
        let mut open = Vec::from_iter(self.pipes.iter().map(|it| PollFd::new(it, PollFlags::IN)));
        while !open.is_empty() && retry_on_intr(|| poll(&mut open, None)).is_ok() {
            drop(self.drain());
            open.retain(|pipe| !pipe.revents().contains(PollFlags::HUP));
        }
    }

    /// Keeps what is in the pipes now, and not what a busy writer adds meanwhile.
    fn drain(&self) -> MutexGuard<'_, Output> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let Output { stdout, stderr, dropped } = &mut *kept;
        for (pipe, bytes) in self.pipes.iter().zip([stdout, stderr]) {
            let (before, waiting) = (bytes.len(), ioctl_fionread(pipe).unwrap_or(0) as usize);
            if waiting > 0 {
                bytes.resize(before + waiting, 0);
                let end = before + rustix::io::read(pipe, &mut bytes[before..]).unwrap_or(0);
                *dropped += end.saturating_sub(self.limit) as u64;
                bytes.truncate(end.min(self.limit));
            }
        }
        kept
    }
}
