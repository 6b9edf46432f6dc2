//! A measured process: both its output streams in one transcript, and a deadline on every wait.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::Context;
use jitscope_inspect::process::{Pid as Process, procfs};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};

use super::native;

/// An error that spoils one run, and not the whole benchmark.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Discarded(pub(super) String);

/// It leads a process group, which is killed on drop.
pub(super) struct Child {
    pub(super) id: Pid,
    /// Readable once it has ended. `None` once it is collected.
    end: Option<OwnedFd>,
    input: Option<ChildStdin>,
    output: PipeReader,
    transcript: Vec<u8>,
    /// How much of the transcript [`Self::await_line`] has been through.
    searched: usize,
    deadline: Instant,
}

impl Child {
    pub(super) fn start(mut command: Command, deadline: Instant) -> anyhow::Result<Self> {
        let (output, writer) = io::pipe()?;
        command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        // Logs cost time, and debuggers would fetch symbols from the network.
        command.env_remove("RUST_LOG").env_remove("DEBUGINFOD_URLS");
        native::bind_to_us(&mut command);
        let child = command.spawn();
        let mut child = child.with_context(|| command.get_program().display().to_string())?;
        let id = Pid::from_child(&child);
        let (end, input) = (Some(pidfd_open(id, PidfdFlags::empty())?), child.stdin.take());
        Ok(Self { id, end, input, output, transcript: Vec::new(), searched: 0, deadline })
    }

    /// Reads up to a line that has `marker`, and returns what follows that on the line.
    pub(super) fn await_line(&mut self, marker: &str) -> anyhow::Result<String> {
        loop {
            for line in self.transcript[self.searched..].split_inclusive(|byte| *byte == b'\n') {
                let Some(text) = line.strip_suffix(b"\n") else { break };
                self.searched += line.len();
                if let Some((_, rest)) = String::from_utf8_lossy(text).split_once(marker) {
                    return Ok(rest.trim().into());
                }
            }
            if !self.read()? {
                return Err(self.failure("ended early").into());
            }
        }
    }

    /// Gives it the whole of a short `input`, and waits for its end. Returns that and its peak memory.
    pub(super) fn finish(&mut self, input: &str) -> anyhow::Result<(ExitStatus, u64)> {
        // If it has gone already, its status says more than the broken pipe.
        let _ = self.input.take().map(|mut pipe| pipe.write_all(input.as_bytes()));
        while self.read()? {}
        self.await_readable(self.end.as_ref().context("the child is collected")?)?;
        Ok(self.collect()?)
    }

    pub(super) fn transcript(&self) -> String {
        String::from_utf8_lossy(&self.transcript).into()
    }

    /// `what` happened, with the child's last words.
    pub(super) fn failure(&self, what: &str) -> Discarded {
        let transcript = self.transcript();
        let last = transcript.lines().map(str::trim).rfind(|line| !line.is_empty());
        Discarded(last.map_or(what.into(), |line| format!("{what}: {line:.200}")))
    }

    /// Adds to the transcript, and says whether there may be more.
    fn read(&mut self) -> anyhow::Result<bool> {
        self.await_readable(&self.output)?;
        let mut buffer = [0; 1 << 14];
        let length = self.output.read(&mut buffer)?;
        self.transcript.extend(&buffer[..length]);
        Ok(length > 0)
    }

    fn await_readable(&self, source: &impl AsFd) -> anyhow::Result<()> {
        loop {
            native::check_interrupts()?;
            let Some(left) = self.deadline.checked_duration_since(Instant::now()) else {
                return Err(Discarded("ran out of time; raise --time-limit".into()).into());
            };
            // An interrupt may come just before the call, or go to another thread.
            let timeout = Timespec::try_from(left.min(Duration::from_millis(500)))?;
            match poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&timeout)) {
                Ok(0) | Err(Errno::INTR) => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }

    /// The group goes first, while its leader still holds the id.
    fn collect(&mut self) -> io::Result<(ExitStatus, u64)> {
        self.end = None;
        let _ = kill_process_group(self.id, Signal::KILL);
        native::collect(self.id)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.end.is_some() {
            let _ = self.collect();
        }
    }
}

/// The most memory that a running process has had, in bytes.
pub(super) fn peak_memory(process: i32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(number_after("VmHWM:", &status)? * 1024)
}

/// The peak memory of the debug server that a wrapper has put under a debugger, or else zero.
pub(super) fn server_memory(debugger: Pid) -> u64 {
    let is_server = |pid: &Process| {
        let parent = procfs::Status::read(pid.leader()).ok().and_then(|it| it.number("PPid", 0));
        parent == Some(debugger.as_raw_pid().cast_unsigned())
            && procfs::executable(pid.leader()).ok() == env::current_exe().ok()
            && procfs::arguments(*pid).get(1).is_some_and(|word| word == "gdbserver")
    };
    procfs::processes().into_iter().filter(is_server).filter_map(|pid| peak_memory(pid.0)).sum()
}

/// The number that follows the last `label` in `text` to have one.
pub(super) fn number_after(label: &str, text: &str) -> Option<u64> {
    let mut rests = text.rmatch_indices(label).map(|(at, _)| &text[at + label.len()..]);
    rests.find_map(|rest| rest.split_whitespace().next()?.parse().ok())
}
