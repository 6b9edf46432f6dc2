//! The server's end of the line to an [agent](super::agent). No wait for the agent is endless.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::de::DeserializeOwned;

use super::protocol::{Answer, Request, Started, receive, send};
use crate::error::{Error, Result};

/// A driver that nothing keeps loaded takes seconds for each GPU as it starts.
const LONGEST_START: Duration = Duration::from_secs(60);
const LONGEST_CALL: Duration = Duration::from_secs(10);

pub(super) struct Connection {
    line: UnixStream,
    waker: UnixStream,
    /// The server reaps all its children, so the agent's id could become another's.
    agent: OwnedFd,
    /// Why the agent can no longer be used.
    failure: RefCell<Option<String>>,
}

impl Connection {
    pub(super) fn start(mut command: Command) -> Result<(Self, Started)> {
        let ((line, its_line), (waker, its_waker)) = (UnixStream::pair()?, UnixStream::pair()?);
        // In a group of its own, it is spared Ctrl-C.
        command.stdin(OwnedFd::from(its_line)).stdout(OwnedFd::from(its_waker)).process_group(0);
        let agent = pidfd_open(Pid::from_child(&command.spawn()?), PidfdFlags::empty());
        drop(command);
        let connection =
            Self { line, waker, agent: agent.map_err(io::Error::from)?, failure: None.into() };
        connection.line.set_read_timeout(Some(LONGEST_START))?;
        let started = connection.answer()?;
        connection.line.set_read_timeout(Some(LONGEST_CALL))?;
        connection.line.set_write_timeout(Some(LONGEST_CALL))?;
        Ok((connection, started))
    }

    pub(super) fn waker(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }

    /// Whether the agent has asked for attention since this was last called.
    pub(super) fn take_wakes(&self) -> Result<bool> {
        self.check()?;
        match recv(&self.waker, &mut [0; 4096], RecvFlags::DONTWAIT) {
            Ok((1.., _)) => Ok(true),
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            _ => Err(self.fail(&ErrorKind::UnexpectedEof.into())),
        }
    }

    pub(super) fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        self.ask(request)?;
        self.answer()
    }

    pub(super) fn ask(&self, request: &Request) -> Result<()> {
        self.check()?;
        send(&self.line, request).map_err(|error| self.fail(&error))
    }

    pub(super) fn has_answer(&self) -> bool {
        recv(&self.line, &mut [0], RecvFlags::DONTWAIT | RecvFlags::PEEK) != Err(Errno::AGAIN)
    }

    pub(super) fn answer<T: DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        receive::<Answer<T>>(&self.line).map_err(|error| self.fail(&error))?.map_err(Error::Gpu)
    }

    fn check(&self) -> Result<()> {
        self.failure.borrow().clone().map_or(Ok(()), |why| Err(Error::Gpu(why)))
    }

    fn fail(&self, error: &io::Error) -> Error {
        // It may have ended already.
        let _ = pidfd_send_signal(&self.agent, Signal::KILL);
        let what =
            if error.kind() == ErrorKind::WouldBlock { "stopped answering" } else { "crashed" };
        let why = format!("NVIDIA's debugger library has {what}");
        self.failure.replace(Some(why.clone()));
        Error::Gpu(why)
    }
}
