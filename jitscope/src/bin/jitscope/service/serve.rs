//! The process that runs the code. It should look to the program like any other process.

use std::io::{self, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex};

use jitscope_rpc_schema::handshake::{Hello, Role};
use jitscope_rpc_schema::{self as rpc, Callback, Feature, Request, Service};
use jitscope_transport::{Connection, Peer, Socket, handshake};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Resource, Signal, getrlimit, set_parent_process_death_signal};

use super::error::Error;
use super::hosted::Hosted;
use super::positions::Positions;
use super::process::{self, WholeProcess};

/// Serves the controller that started this process. Standard input is a socket to it, and the
/// first byte there brings the program's real standard input.
pub(crate) fn serve_parent(process: WholeProcess) -> Result<(), Error> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let socket = set_aside(io::stdin())?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
    let stdin = attached.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    rustix::stdio::dup2_stdin(stdin.ok_or(rpc::Error::Closed)?)?;
    process::restore_sigpipe();
    serve(process, Socket::new(socket).into(), None)
}

/// Serves the controller at `socket`, in an executor that has started itself again.
pub(crate) fn serve_inherited(
    process: WholeProcess,
    socket: RawFd,
    supervisor: RawFd,
) -> Result<(), Error> {
    let (socket, supervisor) = (process.inherit(socket)?, process.inherit(supervisor)?);
    process::restore_sigpipe();
    serve(process, Socket::new(socket).into(), Some(supervisor))
}

/// Answers requests on this thread until the controller has no more. An executor that has no
/// `supervisor` is its controller's child.
pub(super) fn serve(
    process: WholeProcess,
    mut connection: Connection,
    supervisor: Option<OwnedFd>,
) -> Result<(), Error> {
    process::report_crashes()?;
    // Before the handshake, after which the controller's host may get one at any time.
    if supervisor.is_none() {
        process::outlive_ctrl_c();
    }
    let version =
        handshake::exchange(&mut connection, Role::Executor, &Hello::ours())?.common_version();
    // A controller that cannot interrupt a call has no other way to stop one.
    if Feature::INTERRUPTS.require(Role::Controller, version).is_err() {
        process::heed_ctrl_c();
    }
    let executor = process.executor();
    let peer =
        Arc::new(process::without_signals(|| Peer::<Callback, Request>::new(connection, version))?);
    rpc::Executor::set_controller(&*executor, Arc::downgrade(&peer) as _);
    let positions = supervisor.map(|socket| Mutex::new(Positions::new(socket)));
    let executor: Arc<dyn Service<Request>> = Arc::new(Hosted { executor, positions });
    let reason = peer.serve(&executor);
    // The program's threads and exit handlers need its code until the process is gone.
    mem::forget(executor);
    match reason {
        rpc::Error::Closed => Ok(()),
        reason => Err(reason.into()),
    }
}

/// A copy of `descriptor` with a high number, so that the program's first `open` gives 3.
pub(super) fn set_aside(descriptor: impl AsFd) -> io::Result<OwnedFd> {
    let limit = getrlimit(Resource::Nofile).current.map_or(1024, |limit| limit.min(1024));
    Ok(rustix::io::fcntl_dupfd_cloexec(descriptor, (limit as i32 - 16).max(3))?)
}
