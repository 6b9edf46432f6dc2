//! How an executor learns how much of its output has been relayed.
//!
//! Replies and output reach the controller on different connections. So a reply says how many bytes
//! of each stream to wait for, and only the supervisor, which reads them, can count those:
//!
//! ```text
//! executor                supervisor
//!               <-  STALE                    before its first read since the last answer
//!    ASK        ->
//!               <-  ANSWER, two totals       once it has read all that was there
//! ```
//!
//! A call that wrote nothing finds its pipes empty and no `STALE`, and need not ask.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use jitscope_transport::Socket;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, fstat};
use rustix::io::{ioctl_fionread, retry_on_intr};
use rustix::stdio;

const ASK: u8 = 0;
const STALE: u8 = 1;
const ANSWER: u8 = 2;

/// More than a terminal buffers.
const TERMINAL_CAPACITY: usize = 128 << 10;

/// The supervisor's side.
pub(super) struct Counter {
    executor: Socket,
    state: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    /// Standard output and error, while they are being read.
    sources: [Option<Arc<File>>; 2],
    totals: [u64; 2],
    has_said_stale: bool,
}

/// An output whose reads are counted.
pub(super) struct Counted {
    counter: Arc<Counter>,
    stream: usize,
    source: Arc<File>,
}

impl Counter {
    /// Starts the thread that answers `executor` about `sources`, and returns what to read instead.
    pub(super) fn start(
        executor: Socket,
        sources: [Option<File>; 2],
    ) -> io::Result<[Option<Counted>; 2]> {
        let sources = sources.map(|source| source.map(Arc::new));
        let state = Mutex::new(Counts { sources: sources.clone(), ..Counts::default() });
        let counter = Arc::new(Self { executor, state, changed: Condvar::new() });
        let counted = [0, 1].map(|stream| {
            Some(Counted {
                counter: Arc::clone(&counter),
                stream,
                source: sources[stream].clone()?,
            })
        });
        thread::Builder::new().spawn(move || while counter.answer().is_ok() {})?;
        Ok(counted)
    }

    fn answer(&self) -> io::Result<()> {
        let mut executor = self.executor.clone();
        executor.read_exact(&mut [ASK])?;
        let mut state = self.state();
        for stream in [0, 1] {
            // Another thread of the program may never let it run empty.
            let enough =
                state.totals[stream] + state.sources[stream].as_deref().map_or(0, capacity);
            let is_behind = |state: &mut Counts| {
                state.totals[stream] < enough
                    && state.sources[stream].as_deref().is_some_and(has_input)
            };
            state =
                self.changed.wait_while(state, is_behind).unwrap_or_else(PoisonError::into_inner);
        }
        state.has_said_stale = false;
        executor.write_all(&[&[ANSWER], state.totals.map(u64::to_ne_bytes).as_flattened()].concat())
    }

    fn state(&self) -> MutexGuard<'_, Counts> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn capacity(source: &File) -> u64 {
    rustix::pipe::fcntl_getpipe_size(source).unwrap_or(TERMINAL_CAPACITY) as u64
}

/// Unlike `FIONREAD`, this also sees what a terminal has yet to pass on.
fn has_input(source: &File) -> bool {
    let mut watched = [PollFd::new(source, PollFlags::IN)];
    let polled = retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())));
    polled.is_ok() && watched[0].revents().contains(PollFlags::IN)
}

/// The relay reads only what is there, so this does not block under the lock.
impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.counter.state();
        if !state.has_said_stale {
            // An executor that has ended asks no more.
            let _ = self.counter.executor.clone().write_all(&[STALE]);
            state.has_said_stale = true;
        }
        let length = (&*self.source).read(buffer)?;
        state.totals[self.stream] += length as u64;
        self.counter.changed.notify_all();
        Ok(length)
    }
}

impl AsFd for Counted {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.source.as_fd()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.counter.state().sources[self.stream] = None;
        self.counter.changed.notify_all();
    }
}

/// The executor's side.
pub(super) struct Positions {
    supervisor: Socket,
    /// What standard output and error were at first, unless they are terminals.
    pipes: [Option<Identity>; 2],
    totals: [u64; 2],
}

/// A device and an inode.
type Identity = (u64, u64);

fn outputs() -> [BorrowedFd<'static>; 2] {
    [stdio::stdout(), stdio::stderr()]
}

fn pipe_identity(descriptor: BorrowedFd<'_>) -> Option<Identity> {
    let file = fstat(descriptor).ok()?;
    FileType::from_raw_mode(file.st_mode).is_fifo().then_some((file.st_dev, file.st_ino))
}

impl Positions {
    pub(super) fn new(supervisor: OwnedFd) -> Self {
        let pipes = outputs().map(pipe_identity);
        Self { supervisor: Socket::new(supervisor), pipes, totals: [0; 2] }
    }

    /// Totals that include all that has been written so far.
    pub(super) fn current(&mut self) -> io::Result<[u64; 2]> {
        let is_empty = |(output, pipe): (_, Option<_>)| {
            pipe.is_some() && pipe_identity(output) == pipe && ioctl_fionread(output) == Ok(0)
        };
        // In this order, since `STALE` is sent before a pipe is emptied.
        if outputs().into_iter().zip(self.pipes).all(is_empty)
            && ioctl_fionread(&self.supervisor)? == 0
        {
            return Ok(self.totals);
        }
        self.supervisor.write_all(&[ASK])?;
        let (mut tag, mut totals) = ([STALE], [[0; 8]; 2]);
        while tag != [ANSWER] {
            self.supervisor.read_exact(&mut tag)?;
        }
        self.supervisor.read_exact(totals.as_flattened_mut())?;
        self.totals = totals.map(u64::from_ne_bytes);
        Ok(self.totals)
    }
}
