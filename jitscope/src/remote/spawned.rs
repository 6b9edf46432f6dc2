//! An executor that is a child of this process, and has its streams at first hand.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{self, Path};
use std::process::Command;
use std::sync::mpsc;

use jitscope_rpc_schema::Error;
use jitscope_transport::Socket;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::error::Cause;
use super::executor::RemoteExecutor;
use super::process::{Handle, termination, watch};
use super::setup::ProcessSetup;

pub(super) fn start(binary: &Path, mut setup: ProcessSetup) -> Result<RemoteExecutor, Cause> {
    let [stdin, stdout, stderr] = setup.take_streams()?;
    let (ours, theirs) = UnixStream::pair()?;
    let socket = Socket::new(ours);
    pass_on(&socket, stdin)?;

    // A relative path must not be taken from the child's directory.
    let is_path = binary.components().nth(1).is_some();
    let mut command = Command::new(if is_path { path::absolute(binary)? } else { binary.into() });
    command.args(["executor", "--spawned"]).envs(setup.environment);
    command.stdin(OwnedFd::from(theirs)).stdout(stdout).stderr(stderr);
    if let Some(directory) = setup.directory {
        let unusable = |error| format!("cannot enter {}: {error}", directory.display());
        directory.join(".").metadata().map_err(|error| io::Error::other(unusable(error)))?;
        command.current_dir(directory);
    }

    // The child dies with the thread that started it, so that has to be the one that outlasts it.
    let (report, started) = mpsc::channel();
    let exit_reason = watch(socket.clone(), move || {
        let child = command.spawn();
        drop(command);
        let mut child = match child {
            Ok(child) => child,
            Err(error) => {
                let _ = report.send(Err(error));
                return Error::Closed;
            }
        };
        let handle = pidfd_open(Pid::from_child(&child), PidfdFlags::empty());
        let _ = report.send(handle.map_err(io::Error::from));
        child.wait().map_or(Error::Closed, |status| Error::Ended(termination(status)))
    })?;
    let handle = started.recv().map_err(|_| Error::Closed)?.inspect_err(|_| socket.hang_up())?;
    Ok(RemoteExecutor::new(socket.clone().into(), socket, Handle::Child(handle), exit_reason)?)
}

/// The child gets the socket as its standard input, and the real one through the socket. Giving it
/// a fourth descriptor would take a `fork`, which is slow in a large host.
fn pass_on(socket: &Socket, stdin: File) -> io::Result<()> {
    let descriptors = [stdin.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut attached, SendFlags::NOSIGNAL)?;
    Ok(())
}
