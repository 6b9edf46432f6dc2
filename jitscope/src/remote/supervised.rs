//! An executor behind a listener or a command, whose supervisor relays its streams.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use jitscope_rpc_schema::control::{Channel, Control, Notice, Open, Output};
use jitscope_rpc_schema::{ByteBuf, Error, Termination};
use jitscope_transport::admission::{self, Ticket};
use jitscope_transport::relay::{FRAME_LIMIT, Relay};
use jitscope_transport::{Connection, Endpoint, Key, Socket};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::error::Cause;
use super::executor::{CONNECT_TIMEOUT, RemoteExecutor, greet};
use super::output::Outputs;
use super::process::{Handle, termination, watch};
use super::setup::ProcessSetup;

/// Long enough to type a password, or to pull a small image.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

/// How long a command gets to end after its connection has.
const COMMAND_GRACE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

/// A connection and the socket under it.
struct SocketConnection {
    connection: Connection,
    socket: Socket,
}

pub(super) fn dial(
    endpoint: &Endpoint,
    key_file: Option<&Path>,
    setup: ProcessSetup,
) -> Result<RemoteExecutor, Cause> {
    let key = matches!(endpoint, Endpoint::Tcp(_)).then(|| Key::load(key_file)).transpose()?;
    let connect = |ticket| -> Result<SocketConnection, Cause> {
        let socket = endpoint.connect(CONNECT_TIMEOUT)?;
        socket.set_timeout(Some(CONNECT_TIMEOUT))?;
        let connection = admission::apply(socket.clone(), key.as_ref(), ticket)?;
        Ok(SocketConnection { connection, socket })
    };
    let ticket = Ticket::new()?;
    let (mut control, requests) = (connect(ticket)?, connect(ticket.partner())?);
    greet(&mut control.connection, &control.socket, CONNECT_TIMEOUT)?;
    open(control, Some(requests), setup, None)
}

pub(super) fn exec(command: &OsStr, setup: ProcessSetup) -> Result<RemoteExecutor, Cause> {
    let (ours, theirs) = UnixStream::pair()?;
    // Ctrl-C is for the program, but the terminal sends it to `ssh` too. A process group of its
    // own would shield the command as well, and keep it from asking for a password.
    let script = OsString::from_iter([OsStr::new("trap '' INT\n"), command]);
    let mut transport = Transport {
        child: Command::new("/bin/sh")
            .arg("-c")
            .arg(script)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .spawn()?,
        socket: Socket::new(ours),
    };
    let socket = transport.socket.clone();
    let mut control = SocketConnection { connection: socket.clone().into(), socket };
    match greet(&mut control.connection, &control.socket, COMMAND_TIMEOUT) {
        Ok(_) => open(control, None, setup, Some(transport)),
        Err(Error::Closed) => Err(Cause::Command(transport.finish()?)),
        Err(error) => Err(error.into()),
    }
}

/// Opens the session. Without a connection of their own, `requests` travel within `control`.
fn open(
    SocketConnection { mut connection, socket }: SocketConnection,
    requests: Option<SocketConnection>,
    mut setup: ProcessSetup,
    transport: Option<Transport>,
) -> Result<RemoteExecutor, Cause> {
    let [stdin, stdout, stderr] = setup.take_streams()?;
    let stderr = (!same_file(&stdout, &stderr)).then_some(stderr);
    let bytes = |text: OsString| ByteBuf::from(text.into_vec());
    let variables = setup.environment.into_iter();
    let sent = connection.send(&Control::Notice(Notice::Open(Open {
        directory: setup.directory.map(|path| bytes(path.into())),
        environment: variables.map(|(name, value)| (bytes(name), bytes(value))).collect(),
        stdout: kind_of(&stdout),
        stderr: stderr.as_ref().map(kind_of),
    })));
    // A side that refused us may be gone already, and what it said is the better explanation.
    match connection.receive(FRAME_LIMIT)? {
        Control::Notice(Notice::Opened) => sent?,
        Control::Notice(Notice::Failed(reason)) => return Err(reason.into()),
        _ => return Err(out_of_turn().into()),
    }
    socket.set_timeout(None)?;

    let (relay, mut notices) = Relay::new(connection)?;
    let requests = requests.map_or_else(|| relayed(&relay), Ok)?;
    let input = Arc::clone(&relay);
    let input = Box::new(move || input.send(Channel::Stdin, stdin).map(drop));
    let outputs = Outputs::new(Arc::clone(&relay));
    outputs.add(Channel::Stdout, stdout)?;
    stderr.map(|stderr| outputs.add(Channel::Stderr, stderr)).transpose()?;

    let (attached, debugging) = mpsc::sync_channel(1);
    let (control, last_output) = (socket.clone(), Arc::clone(&outputs));
    let exit_reason = watch(requests.socket.clone(), move || {
        let reason = loop {
            match notices.wait() {
                Ok(Notice::Debugging(outcome)) => drop(attached.try_send(outcome)),
                Ok(Notice::Ended(how)) => break Error::Ended(how),
                Ok(Notice::Failed(reason)) => break Error::Dismissed(reason),
                Ok(_) => break out_of_turn(),
                Err(error) => break error,
            }
        };
        control.hang_up();
        drop(notices);
        last_output.finish();
        drop(transport);
        reason
    })?;
    let handle =
        Handle::Supervisor { relay, outputs, socket, debugging: Mutex::new(Some(debugging)) };
    let executor = RemoteExecutor::new(requests.connection, requests.socket, handle, exit_reason)?;
    Ok(executor.before_any_code(input))
}

fn relayed(relay: &Arc<Relay>) -> io::Result<SocketConnection> {
    let (ours, relayed) = UnixStream::pair()?;
    relay.join(Channel::Requests, Socket::new(relayed))?;
    let socket = Socket::new(ours);
    Ok(SocketConnection { connection: socket.clone().into(), socket })
}

fn out_of_turn() -> Error {
    Error::Malformed("a notice out of turn".into())
}

fn same_file(a: &File, b: &File) -> bool {
    let identity = |file: &File| file.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

fn kind_of(output: &File) -> Output {
    match rustix::termios::tcgetwinsize(output) {
        Ok(size) => Output::Terminal { rows: size.ws_row, columns: size.ws_col },
        Err(_) => Output::Pipe,
    }
}

/// The command that carries the connection. It is not left behind.
struct Transport {
    child: Child,
    socket: Socket,
}

impl Transport {
    fn finish(&mut self) -> io::Result<Termination> {
        self.socket.hang_up();
        if self.child.try_wait()?.is_none() {
            let end = pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())?;
            retry_on_intr(|| poll(&mut [PollFd::new(&end, PollFlags::IN)], Some(&COMMAND_GRACE)))?;
            self.child.kill()?;
        }
        self.child.wait().map(termination)
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        // This fails only if the host has collected the child itself.
        let _ = self.finish();
    }
}
