//! The executor's parent, which outlives it and speaks for it.
//!
//! Everything that kills or collects a process happens on the main thread, so an id is never used
//! after it has been freed. Other threads only wait, and report [`Event`]s.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, mem};

use jitscope_executor::restart;
use jitscope_rpc_schema::control::{Channel, Control, Notice, Open};
use jitscope_rpc_schema::handshake::{Hello, Role};
use jitscope_rpc_schema::{self as rpc, Fault, Termination};
use jitscope_transport::admission::PendingConnection;
use jitscope_transport::relay::{FRAME_LIMIT, Notices, Relay};
use jitscope_transport::{Connection, Socket, handshake};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self as os, PTracer, Pid, Signal};
use tracing::info;
use tracing::subscriber::NoSubscriber;

use super::children::Children;
use super::error::Error;
use super::process::{Signalled, Signals, THIS_BINARY, WholeProcess, restore_all_signals};
use super::serve::{serve, set_aside};
use super::streams::Streams;

/// How long a controller gets to take the news of a shutdown.
pub(super) const FAREWELL: Duration = Duration::from_secs(2);

/// Serves one controller on standard input and output.
pub(crate) fn supervise_stdio(process: WholeProcess) -> Result<(), Error> {
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (relayed, executor) = UnixStream::pair()?;
    let requests = PendingConnection::new(Socket::new(executor));
    let control = Connection::new(BufReader::new(input), output);
    supervise(process, control, requests, Some(Socket::new(relayed)))
}

/// Runs one session. Like `fork`, this returns in two processes: each when its part is over.
/// `relayed` is the far end of `requests`, if those have to travel within `control`.
pub(super) fn supervise(
    process: WholeProcess,
    mut control: Connection,
    mut requests: PendingConnection,
    relayed: Option<Socket>,
) -> Result<(), Error> {
    handshake::exchange(&mut control, Role::Executor, &Hello::ours())?;
    let Control::Notice(Notice::Open(open)) = control.receive(FRAME_LIMIT)? else {
        return Err(rpc::Error::Malformed("the session was not opened first".into()).into());
    };
    // Keys would not outlast an `exec`, so an executor that has to start again gets a plain socket.
    let restarts = open.environment.iter().any(|(name, _)| name == restart::WANTED.as_bytes());
    let mut spliced = None;
    if restarts && relayed.is_none() {
        let (ours, theirs) = UnixStream::pair()?;
        spliced =
            Some((mem::replace(&mut requests, PendingConnection::new(Socket::new(theirs))), ours));
    }
    let signals = Signals::take()?;
    let children = Children::adopt_orphans()?;
    let forked = enter(&open)
        .and_then(|()| Streams::new(&open))
        .and_then(|streams| Ok((streams, process.fork(Signal::KILL)?)));
    match forked {
        Err(error) => Ok(control.send(&Control::Notice(Notice::Failed(Fault(error.to_string()))))?),
        Ok((streams, None)) => {
            drop((control, relayed, spliced, signals));
            become_executor(process, &open, streams, requests)
        }
        Ok((streams, Some(executor))) => {
            drop((requests, process));
            info!(pid = executor.as_raw_pid(), "started an executor");
            let (relay, notices) = Relay::new(control)?;
            relay.notify(Notice::Opened)?;
            let mut senders = streams.relay(&relay)?;
            senders
                .extend(relayed.map(|socket| relay.join(Channel::Requests, socket)).transpose()?);
            if let Some((controller, executor)) = spliced {
                senders.push(controller.into_connection().splice(Socket::new(executor))?);
            }
            let events = watch(signals, notices)?;
            let executor = Some(executor);
            Supervisor { relay, children, executor, debug_server: None, senders }.run(&events)
        }
    }
}

/// Does the part of `open` that can fail, while there is still a way to say why.
fn enter(open: &Open) -> io::Result<()> {
    for (name, value) in &open.environment {
        if name.is_empty() || name.contains(&b'=') || name.contains(&0) || value.contains(&0) {
            let name = name.escape_ascii();
            return Err(io::Error::other(format!("cannot set the environment variable `{name}`")));
        }
    }
    let Some(directory) = open.directory.as_ref().map(|bytes| OsStr::from_bytes(bytes)) else {
        return Ok(());
    };
    env::set_current_dir(directory)
        .map_err(|error| io::Error::other(format!("cannot enter {}: {error}", directory.display())))
}

fn become_executor(
    process: WholeProcess,
    open: &Open,
    streams: Streams,
    requests: PendingConnection,
) -> Result<(), Error> {
    // Standard error is about to be the program's, and the listener's log does not belong there.
    let _quiet = tracing::subscriber::set_default(NoSubscriber::new());
    os::setsid()?;
    restore_all_signals();
    let supervisor = set_aside(streams.install()?)?;
    for (name, value) in &open.environment {
        process.set_variable(OsStr::from_bytes(name), OsStr::from_bytes(value));
    }
    // Yama lets only ancestors trace, and the debug server is a sibling. Without Yama this fails.
    let _ = os::set_ptracer(os::getppid().map_or(PTracer::None, PTracer::ProcessID));
    let aside = set_aside(&requests)?;
    if let Some(wanted) = restart::wanted()? {
        let kept = [&aside, &supervisor];
        kept.iter().try_for_each(|socket| fcntl_setfd(socket, FdFlags::empty()))?;
        let [socket, supervisor] = kept.map(|socket| socket.as_raw_fd().to_string());
        let arguments =
            ["jitscope", "executor", "--inherited", &socket, &supervisor].map(OsString::from);
        let Err(error) = restart::restart(&wanted, arguments, &[]);
        return Err(error.into());
    }
    let connection = requests.moved_to(aside).into_connection();
    serve(process, connection, Some(supervisor))
}

enum Event {
    Signalled(Signalled),
    Notice(Notice),
    /// The control connection is over.
    Gone(rpc::Error),
}

fn watch(signals: Signals, mut notices: Notices) -> io::Result<mpsc::Receiver<Event>> {
    let (from_signals, events) = mpsc::sync_channel(0);
    let from_controller = from_signals.clone();
    thread::Builder::new().spawn(move || {
        while signals.next().is_ok_and(|signal| from_signals.send(Event::Signalled(signal)).is_ok())
        {
        }
    })?;
    thread::Builder::new().spawn(move || {
        loop {
            match notices.wait() {
                Ok(notice) => from_controller.send(Event::Notice(notice))?,
                Err(reason) => return from_controller.send(Event::Gone(reason)),
            }
        }
    })?;
    Ok(events)
}

struct Supervisor {
    relay: Arc<Relay>,
    children: Children,
    /// Until it is collected.
    executor: Option<Pid>,
    /// Until it is collected.
    debug_server: Option<Pid>,
    /// The threads that must finish before the last notice.
    senders: Vec<JoinHandle<()>>,
}

impl Supervisor {
    /// The controller hangs up first. Closing a socket with unread input would reset it, and lose
    /// output that is still on its way.
    fn run(mut self, events: &mpsc::Receiver<Event>) -> Result<(), Error> {
        let reason = loop {
            match events.recv().unwrap_or(Event::Gone(rpc::Error::Closed)) {
                Event::Signalled(Signalled::Child) => self.reap()?,
                Event::Notice(Notice::Signal(signal)) => self.signal(signal),
                Event::Notice(Notice::Debug) => {
                    let outcome = self.debug().map_err(|error| Fault(error.to_string()));
                    self.notify_after(Vec::new(), Notice::Debugging(outcome))?;
                }
                Event::Notice(_) => break Fault("it got a notice that only it may send".into()),
                Event::Signalled(Signalled::Stop) => break Fault("it is shutting down".into()),
                Event::Gone(reason) => {
                    self.kill_all();
                    return match reason {
                        rpc::Error::Closed => Ok(()),
                        reason => Err(reason.into()),
                    };
                }
            }
        };
        self.kill_all();
        let senders = mem::take(&mut self.senders);
        self.notify_after(senders, Notice::Failed(reason))?;
        let deadline = Instant::now() + FAREWELL;
        while let Ok(Event::Signalled(_) | Event::Notice(_)) =
            events.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {}
        Ok(())
    }

    fn reap(&mut self) -> io::Result<()> {
        while let Some((child, how)) = self.children.reap() {
            self.debug_server.take_if(|server| *server == child);
            if self.executor.take_if(|executor| *executor == child).is_some() {
                self.executor_ended(how)?;
            }
        }
        Ok(())
    }

    fn executor_ended(&mut self, how: Termination) -> io::Result<()> {
        info!("the executor {how}");
        // What the program left behind would hold its output open. The debug server has yet to
        // tell its client, and then ends by itself.
        self.children.kill_all(|child| Some(child) == self.debug_server);
        let senders = mem::take(&mut self.senders);
        self.notify_after(senders, Notice::Ended(how))
    }

    fn kill_all(&mut self) {
        // A traced process cannot be collected until its tracer is gone, so that goes too.
        for child in [self.executor.take(), self.debug_server.take()].into_iter().flatten() {
            let _ = os::kill_process(child, Signal::KILL);
        }
        self.children.kill_all(|_| false);
    }

    /// Sends from another thread, since a controller that is not reading would block this one.
    fn notify_after(&self, senders: Vec<JoinHandle<()>>, notice: Notice) -> io::Result<()> {
        let relay = Arc::clone(&self.relay);
        let send = move || {
            senders.into_iter().for_each(|sender| drop(sender.join()));
            relay.notify(notice)
        };
        thread::Builder::new().spawn(send).map(drop)
    }

    /// Signals the whole group, as a terminal does.
    fn signal(&self, signal: u8) {
        if let (Some(executor), Some(signal)) =
            (self.executor, Signal::from_named_raw(signal.into()))
        {
            // This fails only if the group has just ended, which the controller is about to hear.
            let _ = os::kill_process_group(executor, signal);
        }
    }

    /// The server waits for any child and handles `SIGCHLD` itself, so it needs its own process.
    fn debug(&mut self) -> io::Result<()> {
        let executor = self.executor.ok_or_else(|| io::Error::other("the executor has ended"))?;
        let (mut ours, theirs) = UnixStream::pair()?;
        let (our_second, their_second) = UnixStream::pair()?;
        let server = Command::new(THIS_BINARY)
            .arg0("jitscope")
            .args(["executor", "--debug-attach", &executor.to_string()])
            .stdin(OwnedFd::from(theirs))
            .stdout(OwnedFd::from(their_second))
            .process_group(0)
            .spawn()?;
        // It sends a zero byte once the executor is stopped, or else the reason why it is not.
        let mut reason = vec![0];
        ours.read_exact(&mut reason)?;
        if reason != [0] {
            ours.read_to_end(&mut reason)?;
            return Err(io::Error::other(String::from_utf8_lossy(&reason)));
        }
        info!("a debugger is attached");
        self.debug_server = Some(Pid::from_child(&server));
        for (channel, socket) in Channel::DEBUG.into_iter().zip([ours, our_second]) {
            self.senders.push(self.relay.join(channel, Socket::new(socket))?);
        }
        Ok(())
    }
}
