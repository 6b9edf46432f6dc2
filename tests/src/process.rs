//! Children with a time limit. Each leads a process group, which ends with it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, kill_process_group, pidfd_open};

/// How many times slower this machine is. For an emulator, build with `JITSCOPE_TEST_PATIENCE`.
const PATIENCE: u64 = match option_env!("JITSCOPE_TEST_PATIENCE") {
    None => 1,
    Some(times) => match u64::from_str_radix(times, 10) {
        Ok(times @ 1..) => times,
        _ => panic!("JITSCOPE_TEST_PATIENCE is not a positive number"),
    },
};

/// How long a child may take. Generous: it is there to end a hang, not to measure speed.
pub const TIME_LIMIT: Duration = Duration::from_secs(180 * PATIENCE);

/// The rounds of a test that looks for a race: so many, or fewer under an emulator.
pub fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..usual.div_ceil(PATIENCE)
}

/// What a finished child did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The exit status, or 128 plus the signal, as a shell reports it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails the test unless the status is zero.
    #[track_caller]
    pub fn success(self) -> Self {
        self.status(0)
    }

    /// Fails the test unless the status is `expected`.
    #[track_caller]
    pub fn status(self, expected: i32) -> Self {
        assert_eq!(self.status, expected, "\n{}", self.text());
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Fails the test unless `text` has each of `pieces`, one after the other.
#[track_caller]
pub fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        match rest.split_once(piece) {
            Some((_, after)) => rest = after,
            None => panic!("expected {piece:?} (of {pieces:?}) in:\n{text}"),
        }
    }
}

/// Runs a [`Command`] with its streams captured.
pub trait Run {
    /// Starts the command and leaves it running.
    fn background(&mut self) -> Background;

    /// Runs the command to its end, within [`TIME_LIMIT`].
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.background().finish()
    }

    /// Runs the command to its end, within `limit`.
    #[track_caller]
    fn run_within(&mut self, limit: Duration) -> Outcome {
        self.background().finish_within(limit)
    }
}

impl Run for Command {
    #[track_caller]
    fn background(&mut self) -> Background {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = self.spawn().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        Background {
            name: format!("{self:?}"),
            stdin: child.stdin.take(),
            stdout: Stream::new(child.stdout.take().unwrap()),
            stderr: Stream::new(child.stderr.take().unwrap()),
            child,
            reaped: false,
        }
    }
}

/// A running child, killed with its process group on drop.
pub struct Background {
    name: String,
    child: Child,
    reaped: bool,
    stdin: Option<ChildStdin>,
    stdout: Stream,
    stderr: Stream,
}

impl Background {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to the child's standard input.
    pub fn send(&mut self, text: &str) {
        self.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for a line of standard output that has `marker`, and returns what follows it.
    #[track_caller]
    pub fn await_stdout(&mut self, marker: &str) -> String {
        self.stdout.after(marker).unwrap_or_else(|| self.fail(&format!("never printed {marker:?}")))
    }

    /// Waits for a line of standard output that has `marker`, and returns all of it.
    #[track_caller]
    pub fn await_stdout_line(&mut self, marker: &str) -> String {
        self.await_stdout(marker);
        self.stdout.seen.lines().last().unwrap_or_default().to_owned()
    }

    /// Waits for a line of standard error that has `marker`, and returns what follows it.
    #[track_caller]
    pub fn await_stderr(&mut self, marker: &str) -> String {
        self.stderr.after(marker).unwrap_or_else(|| self.fail(&format!("never printed {marker:?}")))
    }

    /// Closes standard input and waits for the end, within [`TIME_LIMIT`].
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.finish_within(TIME_LIMIT)
    }

    #[track_caller]
    fn finish_within(mut self, limit: Duration) -> Outcome {
        self.stdin = None;
        let deadline = Instant::now() + limit;
        let exit = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty()).unwrap();
        let limit = Timespec::try_from(limit).unwrap();
        let exited = retry_on_intr(|| poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&limit)));
        if exited != Ok(1) || !self.stdout.drain(deadline) || !self.stderr.drain(deadline) {
            self.fail("ran out of time");
        }
        let status = self.end();
        Outcome { status, stdout: self.stdout.seen.clone(), stderr: self.stderr.seen.clone() }
    }

    /// Kills the group while the unreaped leader still holds its id, then reaps the leader.
    fn end(&mut self) -> i32 {
        let killed = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        assert!(matches!(killed, Ok(()) | Err(Errno::SRCH)), "{}: {killed:?}", self.name);
        self.reaped = true;
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
    }

    #[track_caller]
    fn fail(&mut self, why: &str) -> ! {
        self.end();
        let deadline = Instant::now() + Duration::from_secs(1);
        self.stdout.drain(deadline);
        self.stderr.drain(deadline);
        panic!("{} {why}:\n{}{}", self.name, self.stdout.seen, self.stderr.seen)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if !self.reaped {
            self.end();
        }
    }
}

/// The lines of a pipe, read by a thread so that the child never blocks on it.
struct Stream {
    lines: Receiver<String>,
    seen: String,
}

impl Stream {
    fn new(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut pipe = BufReader::new(pipe);
            let mut line = Vec::new();
            while pipe.read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
                && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
            {
                line.clear();
            }
        });
        Self { lines, seen: String::new() }
    }

    fn next(&mut self, deadline: Instant) -> Result<String, RecvTimeoutError> {
        let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()))?;
        self.seen.push_str(&line);
        Ok(line)
    }

    fn after(&mut self, marker: &str) -> Option<String> {
        let deadline = Instant::now() + TIME_LIMIT;
        loop {
            if let Some((_, rest)) = self.next(deadline).ok()?.split_once(marker) {
                return Some(rest.trim().to_owned());
            }
        }
    }

    /// Reads to the end of the stream, and says whether that came in time.
    fn drain(&mut self, deadline: Instant) -> bool {
        loop {
            if let Err(reason) = self.next(deadline) {
                return reason == RecvTimeoutError::Disconnected;
            }
        }
    }
}
