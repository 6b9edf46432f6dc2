//! An executor in another process, as its session sees it.

use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use jitscope_controller::{Machine, machine_of};
use jitscope_rpc_schema::handshake::{Hello, Role};
use jitscope_rpc_schema::{Batch, Callback, Error, Executor, Feature, Reply, Request, Service};
use jitscope_transport::{Connection, Peer, Socket, handshake};

use super::process::{ExitReason, Handle, Process};

/// How long an executor may take over each step of connecting. Nothing has a deadline afterwards,
/// since an executor that is stopped in a debugger is not dead.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

type Task = Box<dyn FnOnce() -> io::Result<()> + Send>;

pub(super) struct RemoteExecutor {
    peer: Peer<Request, Callback>,
    pub(super) machine: Machine,
    socket: Socket,
    pub(super) process: Process,
    before_any_code: Mutex<Option<Task>>,
}

impl RemoteExecutor {
    /// Greets the executor on `connection`, which runs over `socket`. A failure ends its process.
    pub(super) fn new(
        mut connection: Connection,
        socket: Socket,
        handle: Handle,
        exit_reason: ExitReason,
    ) -> Result<Self, Error> {
        let peer =
            greet(&mut connection, &socket, CONNECT_TIMEOUT).and_then(|(machine, version)| {
                socket.set_timeout(None)?;
                Ok((Peer::new(connection, version)?, machine))
            });
        match peer {
            Ok((peer, machine)) => Ok(Self {
                peer,
                machine,
                socket,
                before_any_code: Mutex::default(),
                process: Process { handle: Arc::new(handle), exit_reason, capture: None },
            }),
            Err(Error::Closed) => Err(exit_reason.wait().clone()),
            Err(error) => {
                handle.kill();
                exit_reason.wait();
                Err(error)
            }
        }
    }

    /// Puts `task` off until code may run. Input that is relayed sooner would be lost with an
    /// executor that has to start again.
    pub(super) fn before_any_code(mut self, task: Task) -> Self {
        self.before_any_code = Mutex::new(Some(task));
        self
    }

    /// Answers `request` once its output has arrived, in the same round trip.
    fn request_with_output(&self, request: Request) -> Result<Reply, Error> {
        let (mut batch, is_batch) = match request {
            Request::Batch(batch) => (batch, true),
            request => (Batch::of(vec![request]), false),
        };
        batch.cleanup.push(Request::FlushOutput);
        let misfit = || Error::Malformed("the reply does not fit the batch".into());
        let Reply::Batch(mut replies) = self.send(Request::Batch(batch))? else {
            return Err(misfit());
        };
        let Some(Ok(Reply::Output(totals))) = replies.cleanup.pop() else { return Err(misfit()) };
        if let Handle::Supervisor { outputs, .. } = &*self.process.handle {
            outputs.catch_up(totals);
        }
        if is_batch {
            Ok(Reply::Batch(replies))
        } else {
            Ok(replies.steps.pop().ok_or_else(misfit)??)
        }
    }

    fn send(&self, request: Request) -> Result<Reply, Error> {
        match self.peer.request(request) {
            Err(Error::Closed) => Err(self.process.exit_reason.wait().clone()),
            outcome => outcome,
        }
    }
}

/// Shakes hands, leaves `socket` with that `timeout`, and returns the machine to link for and the
/// version to speak.
pub(super) fn greet(
    connection: &mut Connection,
    socket: &Socket,
    timeout: Duration,
) -> Result<(Machine, u32), Error> {
    socket.set_timeout(Some(timeout))?;
    let theirs = handshake::exchange(connection, Role::Controller, &Hello::ours())?;
    Ok((machine_of(&theirs.triple)?, theirs.common_version()))
}

impl Service<Request> for RemoteExecutor {
    fn request(&self, request: Request) -> Result<Reply, Error> {
        if request.any(may_read_input)
            && let Some(task) = self.before_any_code.lock().ok().and_then(|mut it| it.take())
        {
            task()?;
        }
        match request.any(runs_linked_code)
            && Feature::OUTPUT.require(Role::Executor, self.version()).is_ok()
        {
            true => self.request_with_output(request),
            false => self.send(request),
        }
    }
}

/// It is false for all that comes before a program's executor is known to need no restart.
fn may_read_input(request: &Request) -> bool {
    !matches!(
        request,
        Request::PrepareProgram(..)
            | Request::Commit(_)
            | Request::Abandon(_)
            | Request::Export(_)
            | Request::Lookup(_)
            | Request::Configure(_)
            | Request::Unload { .. }
    )
}

fn runs_linked_code(request: &Request) -> bool {
    matches!(
        request,
        Request::Call { .. } | Request::Invoke { .. } | Request::Start(_) | Request::Unload { .. }
    )
}

impl Executor for RemoteExecutor {
    fn set_controller(&self, controller: Weak<dyn Service<Callback>>) {
        self.peer.set_controller(controller);
    }

    fn version(&self) -> u32 {
        self.peer.version()
    }
}

impl Drop for RemoteExecutor {
    fn drop(&mut self) {
        if self.peer.is_closed() {
            // A call may still be running there, with no way left to end it in good order.
            self.process.handle.kill();
        }
        self.socket.finish_writing();
        self.process.exit_reason.wait();
    }
}
