//! An executor's process as its controller sees it: signals, output, and the news of its end.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::{fmt, io, thread};

use jitscope_rpc_schema::control::{Channel, Notice};
use jitscope_rpc_schema::{Error, Fault, Termination};
use jitscope_transport::Socket;
use jitscope_transport::relay::Relay;
use rustix::process::{Signal, pidfd_send_signal};

use super::capture::{Capture, Output};
use super::error::{Attempt, Cause, RemoteError};
use super::output::{Loss, Outputs};
use super::signal;

/// A handle on the process of a session's executor. It does not keep the process alive.
#[derive(Clone)]
pub struct Process {
    pub(super) handle: Arc<Handle>,
    pub(super) exit_reason: ExitReason,
    pub(super) capture: Option<Arc<Capture>>,
}

pub(super) enum Handle {
    /// A pidfd, which cannot come to mean another process.
    Child(OwnedFd),
    Supervisor {
        relay: Arc<Relay>,
        outputs: Arc<Outputs>,
        socket: Socket,
        /// Where the answer to the one [`Notice::Debug`] will come.
        debugging: Mutex<Option<mpsc::Receiver<Result<(), Fault>>>>,
    },
}

impl Process {
    /// Sends the program a standard signal, such as `SIGINT`. Does nothing once it has ended.
    ///
    /// If the program ends on `SIGINT`, `SIGTERM` or `SIGHUP`, or had ended before, the session no
    /// longer waits for a reader of its relayed output that has stalled.
    pub fn signal(&self, signal: i32) {
        let Some(signal) = Signal::from_named_raw(signal) else { return };
        match &*self.handle {
            Handle::Child(child) if signal == Signal::INT => signal::queue(child, signal),
            Handle::Child(child) => drop(pidfd_send_signal(child, signal)),
            Handle::Supervisor { relay, outputs, .. } => {
                drop(relay.notify(Notice::Signal(signal.as_raw() as u8)));
                if [Signal::INT, Signal::TERM, Signal::HUP].contains(&signal) {
                    outputs.interrupt(signal.as_raw());
                }
            }
        }
    }

    /// What the program has written since this was last asked, or `None` unless its output is
    /// [captured](super::Remote::capture_output). After a call, that includes all the call's output,
    /// even if it was interrupted. After a crash, it has what had been flushed, and the report.
    pub fn take_output(&self) -> Option<Output> {
        self.capture.as_deref().map(Capture::take)
    }

    /// Fails if relayed output could not be written, which the program has no way to notice. The
    /// answer is final once the session has been dropped.
    pub fn check_output(&self) -> Result<(), RemoteError> {
        self.loss().map_or(Ok(()), |loss| Err(RemoteError(Attempt::Output(loss))))
    }

    /// The [signal](Self::signal) after which relayed output was dropped because nothing read it, if
    /// that is why [`check_output`](Self::check_output) fails. `jitscope run` then exits as if that
    /// signal had killed the program.
    pub fn interruption(&self) -> Option<i32> {
        if let Loss::Interrupted(signal) = self.loss()? { Some(signal) } else { None }
    }

    fn loss(&self) -> Option<Loss> {
        if let Handle::Supervisor { outputs, .. } = &*self.handle { outputs.loss() } else { None }
    }

    /// The exit status or the fatal signal, or `None` if the process still runs or the connection
    /// was lost first. This does not wait; dropping the session does.
    pub fn termination(&self) -> Option<Termination> {
        match self.exit_reason.get()? {
            Error::Ended(termination) => Some(*termination),
            _ => None,
        }
    }

    /// Stops the executor, and returns two connections to a debug server for it. gdb needs either;
    /// lldb takes one as its platform. Requests wait until the debugger continues or leaves, or both
    /// connections are closed.
    ///
    /// This works once in a session, and for every executor but a spawned one.
    pub fn debug(&self) -> Result<[UnixStream; 2], RemoteError> {
        self.handle.debug().map_err(|cause| RemoteError(Attempt::Debug(cause)))
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}

impl Handle {
    fn debug(&self) -> Result<[UnixStream; 2], Cause> {
        let Self::Supervisor { relay, debugging, .. } = self else {
            return Err(Cause::Unsupervised);
        };
        let answer = debugging.lock().ok().and_then(|mut answer| answer.take());
        let answer = answer.ok_or(Cause::DebuggedAlready)?;
        relay.notify(Notice::Debug)?;
        answer.recv().map_err(|_| Error::Closed)??;
        let connect = |channel| {
            let (client, relayed) = UnixStream::pair()?;
            relay.join(channel, Socket::new(relayed)).map(|_| client)
        };
        let [first, second] = Channel::DEBUG.map(connect);
        Ok([first?, second?])
    }

    pub(super) fn kill(&self) {
        match self {
            Self::Child(child) => drop(pidfd_send_signal(child, Signal::KILL)),
            Self::Supervisor { socket, .. } => socket.hang_up(),
        }
    }
}

/// Why the process is gone, once its watcher knows.
pub(super) type ExitReason = Arc<OnceLock<Error>>;

/// Runs `wait` on a watcher thread, and then wakes whatever waits on `requests`. The socket alone
/// would not: a child of the program may hold its other end.
pub(super) fn watch(
    requests: Socket,
    wait: impl FnOnce() -> Error + Send + 'static,
) -> io::Result<ExitReason> {
    let exit_reason = ExitReason::default();
    let known = Arc::clone(&exit_reason);
    thread::Builder::new().name("jitscope-watch".into()).spawn(move || {
        known.get_or_init(wait);
        requests.hang_up();
    })?;
    Ok(exit_reason)
}

pub(super) fn termination(status: ExitStatus) -> Termination {
    match status.signal() {
        Some(signal) => Termination::Signalled(signal as u8),
        None => Termination::Exited(status.code().unwrap_or_default() as u8),
    }
}
