//! The debugger that `--debug` starts. It outlasts each run of the program: its `run` command is
//! made to connect again, which asks for a new executor.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::thread::JoinHandle;

use jitscope_debug_server::Listener;
use jitscope_transport::Socket;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::splice::{accept, await_connection, join};
use crate::wrapper::{Debugger, UnnamedSocket};

/// Dropping this waits until the debugger has quit.
pub(super) struct DebuggerChild {
    child: Child,
    /// A pidfd.
    end: OwnedFd,
    /// One for each connection that a run takes, in the order in which they are made.
    listeners: Vec<Listener>,
}

impl DebuggerChild {
    /// With a `spare` connection to the server, the executor's files are this machine's, and the
    /// debugger loads the script that tells the server of its breakpoints.
    pub(super) fn start(
        debugger: Debugger,
        arguments: &[OsString],
        spare: Option<UnixStream>,
    ) -> anyhow::Result<Self> {
        let script = spare.map(script_socket).transpose()?;
        let (child, listeners) = debugger.spawn(arguments, script)?;
        let end = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        let listeners = listeners.into_iter().map(|it| Listener::unnamed(it.into())).collect();
        Ok(Self { child, end, listeners })
    }

    /// Joins the debugger's connections to `servers`. Returns `None` if either side ends first.
    pub(super) fn accept(
        &self,
        servers: Vec<UnixStream>,
    ) -> io::Result<Option<Vec<JoinHandle<()>>>> {
        let accept = |(listener, server)| accept(listener, server, Some(self.end.as_fd()));
        self.listeners.iter().zip(servers).map(accept).collect()
    }

    /// Waits until it asks for another run, or quits.
    pub(super) fn wants_more(&self) -> io::Result<bool> {
        await_connection(&self.listeners[0], &[self.end.as_fd()])
    }
}

impl Drop for DebuggerChild {
    fn drop(&mut self) {
        // A debugger that waits there would never quit.
        self.listeners.clear();
        let _ = self.child.wait();
    }
}

/// Makes a connection to the server into one to a debugger's script.
fn script_socket(mut server: UnixStream) -> io::Result<UnnamedSocket> {
    server.write_all(b"$QJitScript#ed")?;
    server.read_exact(&mut [0])?;
    let socket = UnnamedSocket::new()?;
    let script = Socket::new(socket.connect()?);
    join(server, script.clone(), script.clone(), move || script.finish_writing())?;
    Ok(socket)
}
