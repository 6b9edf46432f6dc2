//! Profiling a command or a running process, from start to end.

use std::collections::HashMap;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use jitscope_debug_target::sys::signals::set_blocked;
use jitscope_debug_target::{Exit, Pid};
use jitscope_inspect::process::{Process, procfs};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, PidfdFlags, Resource, Rlimit};

use crate::child::{self, Deliveries, Ending, JOB_STOPS, Message};
use crate::error::Error;
use crate::profile::Counts;
use crate::recorder::Recorder;
use crate::sampler::{Events, Sampler};

/// How long a sample waits to be unwound.
const INTERVAL: Duration = Duration::from_millis(10);
/// The same, for a process that reuses its code's memory and cannot be watched.
const SHORT_INTERVAL: Duration = Duration::from_micros(250);

pub struct Session {
    recorder: Recorder,
    events: Events,
    sender: Sender<Message>,
    messages: Receiver<Message>,
}

impl Session {
    pub fn new(period: Duration) -> Result<Self, Error> {
        // There is an event for each thread and CPU.
        let limit = process::getrlimit(Resource::Nofile);
        let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let (sender, messages) = mpsc::channel();
        let reader = sender.clone();
        let sampler = Sampler::new(period, move || reader.send(Message::Records).is_ok())?;
        let counts = Counts::new(period, sampler.includes_kernel())?;
        Ok(Self { recorder: Recorder::new(sampler, counts), events: Vec::new(), sender, messages })
    }

    /// For a child that has yet to execute its command. Call it while this process has one thread.
    pub fn of_child(period: Duration, pid: Pid) -> Result<(Self, Deliveries), Error> {
        // Ctrl-\ is the command's affair: the JVM lists its threads and goes on.
        set_blocked(&[&JOB_STOPS[..], &[libc::SIGQUIT]].concat(), true);
        let mut session = Self::new(period)?;
        session.events = session
            .recorder
            .sampler
            .sample(pid, true)
            .map_err(|cause| Error::Process { pid, cause })?;
        let deliveries = child::trace(pid, session.sender.clone())?;
        Ok((session, deliveries))
    }

    /// For a running process, with the descendants that it has. It is never stopped.
    pub fn attach(&mut self, pid: Pid) -> Result<(), Error> {
        let failed = |cause| Error::Process { pid, cause };
        Process::open_or_explain(pid)?;
        if let Some(owner) = procfs::Status::read(pid.leader())?.process().filter(|&it| it != pid) {
            return Err(failed(io::Error::other(format!("it is a thread of process {owner}"))));
        }
        let handle =
            process::Pid::from_raw(pid.0).ok_or(io::Error::from(io::ErrorKind::InvalidInput))?;
        let handle =
            process::pidfd_open(handle, PidfdFlags::empty()).map_err(|it| failed(it.into()))?;
        for member in with_descendants(pid) {
            match self.recorder.sampler.sample(member, false) {
                Ok(events) => self.events.extend(events),
                Err(cause) if member == pid => return Err(failed(cause)),
                Err(cause) => {
                    _ = self
                        .recorder
                        .counts
                        .warnings
                        .insert(Error::Process { pid: member, cause }.to_string())
                }
            }
            self.recorder.process(member)?;
        }
        let sender = self.sender.clone();
        thread::Builder::new().name("jitscope-waiter".into()).spawn(move || {
            let _ = rustix::io::retry_on_intr(|| {
                poll(&mut [PollFd::new(&handle, PollFlags::IN)], None)
            });
            let _ = sender.send(Message::End(Ending::Ended(None)));
        })?;
        Ok(())
    }

    /// Ends [`record`](Self::record) from any thread.
    pub fn interrupter(&self) -> impl Fn() + Send + use<> {
        let sender = self.sender.clone();
        move || _ = sender.send(Message::End(Ending::Interrupted))
    }

    /// Samples until the process ends or `limit` has passed. Each second, `progress` is told how many
    /// samples there are.
    pub fn record(
        &mut self,
        limit: Option<Duration>,
        mut say: impl FnMut(&str),
        mut progress: impl FnMut(u64),
    ) -> Result<(Counts, Ending), Error> {
        let (start, mut seconds) = (Instant::now(), 0);
        let mut ending = None;
        loop {
            let interval =
                if self.recorder.needs_frequent_looks() { SHORT_INTERVAL } else { INTERVAL };
            let mut held = Vec::new();
            for message in
                self.messages.recv_timeout(interval).into_iter().chain(self.messages.try_iter())
            {
                match message {
                    Message::Records => {}
                    Message::Exiting(process) => held.push(process),
                    Message::Notice(line) => say(&line),
                    Message::End(Ending::Interrupted) if ending.is_some() => {}
                    Message::End(how) => ending = Some(how),
                }
            }
            let is_over = limit.is_some_and(|limit| start.elapsed() >= limit);
            ending = ending.or(is_over.then_some(Ending::Interrupted));
            if ending.is_some() {
                self.events.clear();
            }
            self.recorder.catch_up()?;
            if let Some(ending) = ending {
                return Ok((std::mem::take(&mut self.recorder.counts), ending));
            }
            if start.elapsed().as_secs() > seconds {
                seconds += 1;
                progress(self.recorder.counts.samples());
            }
        }
    }

    /// After an interruption, waits for a child to end, for at most so long.
    pub fn await_exit(&self, patience: Duration) -> Option<Exit> {
        let start = Instant::now();
        loop {
            let left = patience.saturating_sub(start.elapsed());
            if let Message::End(Ending::Ended(exit)) = self.messages.recv_timeout(left).ok()? {
                return exit;
            }
        }
    }
}

/// But for this process, which may be one of them.
fn with_descendants(root: Pid) -> Vec<Pid> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for pid in
        procfs::processes().into_iter().filter(|pid| pid.0 != std::process::id().cast_signed())
    {
        children.entry(procfs::parent(pid)).or_default().push(pid);
    }
    let (mut family, mut next) = (vec![root], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(children.remove(&Some(parent)).unwrap_or_default());
        next += 1;
    }
    family
}
