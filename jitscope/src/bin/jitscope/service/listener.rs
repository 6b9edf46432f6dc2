//! The long-lived process: one thread that admits connections and forks a supervisor for each pair.
//!
//! It runs no controller's code, parses only messages of a fixed size and never waits on one
//! connection, so nothing that a client does can stop it or make it grow.

use std::collections::{HashSet, VecDeque};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use jitscope_rpc_schema::control::{Control, Notice};
use jitscope_rpc_schema::handshake::Hello;
use jitscope_rpc_schema::{Fault, Termination};
use jitscope_transport::admission::{Lane, PendingConnection};
use jitscope_transport::{Endpoint, handshake};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process};
use tracing::{info, info_span, warn};

use super::children::Children;
use super::error::Error;
use super::port::Port;
use super::process::{Signalled, Signals, WholeProcess};
use super::supervisor::{FAREWELL, supervise};

/// How long a controller waits for room before it is turned away. Often it follows one that has
/// just left, and whose session is still ending.
const QUEUE_TIME: Duration = Duration::from_millis(500);

/// How much a listener takes on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// Sessions at once. A controller beyond this is told so.
    pub(crate) sessions: usize,
    /// Connections that are not part of a session yet. A new one beyond this displaces the oldest,
    /// so that idle ones cannot keep a controller out.
    pub(crate) handshakes: usize,
    /// How long a connection may take to become part of a session.
    pub(crate) handshake_time: Duration,
}

/// An open port.
pub(crate) struct Listener {
    process: WholeProcess,
    port: Port,
    limits: Limits,
    signals: Signals,
    children: Children,
    /// Oldest first.
    waiting: VecDeque<Waiting>,
    supervisors: HashSet<Pid>,
}

struct Waiting {
    pending: PendingConnection,
    peer: String,
    since: Instant,
}

impl Listener {
    /// Opens `endpoint`. TCP takes its key from `key_file`, or the default one.
    pub(crate) fn open(
        process: WholeProcess,
        endpoint: &Endpoint,
        key_file: Option<&Path>,
        limits: Limits,
    ) -> Result<Self, Error> {
        Ok(Self {
            process,
            limits,
            signals: Signals::take()?,
            children: Children::adopt_orphans()?,
            port: Port::open(endpoint, key_file)?,
            waiting: VecDeque::new(),
            supervisors: HashSet::new(),
        })
    }

    /// Where controllers find it.
    pub(crate) fn endpoint(&self) -> Result<Endpoint, Error> {
        Ok(self.port.endpoint()?)
    }

    /// Serves until `SIGTERM`. This also returns in each process of each session, at its end.
    pub(crate) fn run(mut self) -> Result<(), Error> {
        loop {
            let ready = self.poll()?;
            if ready.signal {
                match self.signals.next()? {
                    Signalled::Child => self.reap(),
                    Signalled::Stop => return self.shut_down(),
                }
            }
            self.advance(&ready.waiting);
            while let Some((control, requests)) = self.take_pair() {
                match self.fork() {
                    Err(reason) => refuse(control, reason),
                    Ok(Some(supervisor)) => drop(self.supervisors.insert(supervisor)),
                    Ok(None) => return self.become_supervisor(control, requests),
                }
            }
            if ready.port {
                self.accept();
            }
        }
    }

    fn poll(&self) -> Result<Ready, Error> {
        let mut watched =
            vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.port, PollFlags::IN)];
        watched.extend(self.waiting.iter().map(|Waiting { pending, .. }| {
            // What follows a ticket is for the session to read.
            let events = if pending.ticket().is_some() { PollFlags::RDHUP } else { PollFlags::IN };
            PollFd::new(pending, events)
        }));
        let expiry = self
            .waiting
            .front()
            .map(|oldest| self.limits.handshake_time.saturating_sub(oldest.since.elapsed()));
        let timeout =
            expiry.map(|left| if self.is_full() { left.min(QUEUE_TIME / 4) } else { left });
        let timeout = timeout.and_then(timespec);
        retry_on_intr(|| poll(&mut watched, timeout.as_ref()))?;
        let ready = |watched: &PollFd<'_>| !watched.revents().is_empty();
        let waiting = watched[2..].iter().map(ready).collect();
        Ok(Ready { signal: ready(&watched[0]), port: ready(&watched[1]), waiting })
    }

    fn accept(&mut self) {
        match self.port.accept() {
            Ok((socket, peer)) => {
                if self.waiting.len() >= self.limits.handshakes {
                    self.displace();
                }
                let pending = PendingConnection::new(socket);
                self.waiting.push_back(Waiting { pending, peer, since: Instant::now() });
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) if Errno::from_io_error(&error) == Some(Errno::MFILE) => self.displace(),
            Err(error) => warn!("refused a connection: {error}"),
        }
    }

    fn displace(&mut self) {
        let unproven = self.waiting.iter().position(|other| other.pending.ticket().is_none());
        if let Some(Waiting { peer, .. }) = self.waiting.remove(unproven.unwrap_or(0)) {
            warn!(peer, "refused a connection: too many handshakes are pending");
        }
    }

    fn advance(&mut self, ready: &[bool]) {
        let mut ready = ready.iter();
        self.waiting.retain_mut(|Waiting { pending, peer, since }| {
            let outcome = match (ready.next(), pending.ticket()) {
                _ if since.elapsed() >= self.limits.handshake_time => {
                    Err(jitscope_rpc_schema::Error::TimedOut)
                }
                (Some(true), Some(_)) => Err(jitscope_rpc_schema::Error::Closed),
                (Some(true), None) => pending.advance(self.port.key()),
                _ => Ok(()),
            };
            outcome.map_err(|error| warn!(peer, "refused a connection: {error}")).is_ok()
        });
    }

    /// The control and request connections of one session, once both are admitted.
    fn take_pair(&mut self) -> Option<(Waiting, Waiting)> {
        let tickets = || self.waiting.iter().map(|waiting| waiting.pending.ticket()).enumerate();
        let (earlier, later, lane) = tickets().find_map(|(earlier, ticket)| {
            let ticket = ticket?;
            let (later, _) = tickets().find(|(_, other)| *other == Some(ticket.partner()))?;
            Some((earlier, later, ticket.lane))
        })?;
        if self.is_full() && self.waiting[earlier].since.elapsed() < QUEUE_TIME {
            return None;
        }
        let (later, earlier) = (self.waiting.remove(later)?, self.waiting.remove(earlier)?);
        Some(if lane == Lane::Control { (earlier, later) } else { (later, earlier) })
    }

    fn is_full(&self) -> bool {
        self.supervisors.len() >= self.limits.sessions
    }

    fn fork(&self) -> Result<Option<Pid>, Fault> {
        if self.is_full() {
            let limit = self.limits.sessions;
            let advice = "try again later, or raise its --max-sessions";
            return Err(Fault(format!("it is at its limit of {limit} sessions; {advice}")));
        }
        self.process.fork(Signal::TERM).map_err(|error| Fault(format!("cannot fork: {error}")))
    }

    fn become_supervisor(self, control: Waiting, requests: Waiting) -> Result<(), Error> {
        let Self { process, signals, port, waiting, .. } = self;
        drop((port, waiting));
        signals.release();
        let _session = info_span!("session", peer = control.peer).entered();
        supervise(process, control.pending.into_connection(), requests.pending, None)
    }

    fn reap(&mut self) {
        while let Some((child, how)) = self.children.reap() {
            if self.supervisors.remove(&child) && how != Termination::Exited(0) {
                warn!(pid = child.as_raw_pid(), "a session's supervisor {how}");
                self.children.kill_all(|child| self.supervisors.contains(&child));
            }
        }
    }

    fn shut_down(mut self) -> Result<(), Error> {
        info!(sessions = self.supervisors.len(), "shutting down");
        for &supervisor in &self.supervisors {
            kill_process(supervisor, Signal::TERM)?;
        }
        let deadline = Instant::now() + 2 * FAREWELL;
        while !self.supervisors.is_empty() {
            let left = timespec(deadline.saturating_duration_since(Instant::now()));
            if poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], left.as_ref()) == Ok(0) {
                break;
            }
            self.signals.next()?;
            self.reap();
        }
        self.children.kill_all(|_| false);
        Ok(self.port.remove()?)
    }
}

/// What has input.
struct Ready {
    signal: bool,
    port: bool,
    waiting: Vec<bool>,
}

fn refuse(control: Waiting, reason: Fault) {
    warn!(peer = control.peer, "refused a session: {reason}");
    let mut connection = control.pending.into_connection();
    // So few bytes fit the socket's buffer. If they cannot be sent, the controller is gone.
    let _ = handshake::introduce(&mut connection, &Hello::ours())
        .and_then(|()| connection.send(&Control::Notice(Notice::Failed(reason))));
}

/// `None`, which never expires, for a time too long to count.
fn timespec(duration: Duration) -> Option<Timespec> {
    duration.try_into().ok()
}
