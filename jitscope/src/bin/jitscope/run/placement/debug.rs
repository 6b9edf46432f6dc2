//! `--debug` and `--debug-listen`: joining a debugger here to the debug server over there.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use anyhow::Context;
use jitscope::{Process, Remote};
use jitscope_debug_server::{ListenAddress, Listener};
use jitscope_transport::Socket;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tempfile::TempDir;

use crate::executor::announce;
use crate::wrapper::{Gdb, Lldb, UnnamedSocket, cannot_start};

#[derive(clap::Args)]
pub(super) struct Debugging {
    /// Start this debugger on the executor, stopped before JIT'd code runs.
    #[arg(long, value_name = "DEBUGGER")]
    debug: Option<Debugger>,

    /// Give the debugger of --debug one more argument.
    #[arg(long, value_name = "ARG", requires = "debug", allow_hyphen_values = true)]
    debug_arg: Vec<OsString>,

    /// Wait for a debugger of your own at [HOST]:PORT or unix://PATH, or on standard input and output (-).
    #[arg(long, value_name = "ADDR", conflicts_with = "debug")]
    debug_listen: Option<ListenAddress>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Debugger {
    Gdb,
    Lldb,
}

impl Debugging {
    pub(super) fn is_wanted(&self) -> bool {
        self.debug.is_some() || self.debug_listen.is_some()
    }

    /// Whether a debugger shares this terminal, and so takes Ctrl-C for itself.
    pub(super) fn takes_terminal(&self) -> bool {
        self.debug.is_some()
    }

    /// Keeps the program off the streams that the debugger uses.
    pub(super) fn share_streams(&self, mut remote: Remote) -> io::Result<Remote> {
        let on_stdio = matches!(self.debug_listen, Some(ListenAddress::Stdio));
        if on_stdio {
            remote = remote.stdout(own(io::stderr())?);
        }
        if on_stdio || self.takes_terminal() {
            remote = remote.stdin(File::open("/dev/null")?);
        }
        Ok(remote)
    }

    /// Stops the executor and hands it to the debugger, if one is wanted. The debugger fetches the
    /// executor's files through the connection, unless they `are_here`.
    pub(super) fn attach(&self, process: &Process, are_here: bool) -> anyhow::Result<Attached> {
        let mut attached = Attached::default();
        match (self.debug, &self.debug_listen) {
            (None, None) => {}
            (None, Some(ListenAddress::Stdio)) => {
                let (input, output) =
                    (File::from(own(io::stdin())?), File::from(own(io::stdout())?));
                let [server, _] = process.debug()?;
                attached.threads.push(join(server, input, output, || ())?);
            }
            (None, Some(address)) => {
                let listener = Listener::bind(address)?;
                let [first, second] = process.debug()?;
                announce(listener.address())?;
                attached.admit(
                    Door { listener, debugger: None, _folder: None },
                    first,
                    Some(second),
                )?;
            }
            (Some(debugger), _) => {
                // A socket file that only this user can reach.
                let folder = tempfile::Builder::new().prefix("jitscope-").tempdir()?;
                let socket = folder.path().join("debug");
                let listener = Listener::bind(&ListenAddress::Unix(socket.clone()))?;
                let [first, second] = process.debug()?;
                // Only an lldb that fetches files needs the second connection for itself.
                let (line, second) =
                    if are_here { (Some(open_line(second)?), None) } else { (None, Some(second)) };
                let mut command = debugger.command(&socket, line)?;
                let child = command.args(&self.debug_arg).spawn();
                let child = child.map_err(|error| cannot_start(error, &command))?;
                let child = Pid::from_child(attached.debugger.insert(child));
                let debugger = Some(pidfd_open(child, PidfdFlags::empty())?);
                attached.admit(
                    Door { listener, debugger, _folder: Some(folder) },
                    first,
                    second,
                )?;
            }
        }
        Ok(attached)
    }
}

/// Dropping this waits until the debugger has all that the server said, and has quit if it is ours.
#[derive(Default)]
pub(super) struct Attached {
    threads: Vec<JoinHandle<()>>,
    debugger: Option<Child>,
}

impl Attached {
    /// Waits for the first connection. Only lldb makes a second, so that may come at any time.
    fn admit(
        &mut self,
        door: Door,
        first: UnixStream,
        second: Option<UnixStream>,
    ) -> anyhow::Result<()> {
        let replies = door.admit(first)?;
        self.threads.push(replies.context("the debugger or the executor ended before they met")?);
        let Some(second) = second else { return Ok(()) };
        self.threads.push(thread::Builder::new().spawn(move || {
            let replies = door.admit(second);
            drop(door);
            replies.ok().flatten().map(JoinHandle::join);
        })?);
        Ok(())
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
        self.debugger.as_mut().map(Child::wait);
    }
}

/// Where a debugger comes in.
struct Door {
    listener: Listener,
    /// A pidfd, if the debugger is our child.
    debugger: Option<OwnedFd>,
    _folder: Option<TempDir>,
}

impl Door {
    /// Joins the next connection to `server`, unless the server or the debugger ends first.
    fn admit(&self, server: UnixStream) -> io::Result<Option<JoinHandle<()>>> {
        let mut watched =
            vec![PollFd::new(&self.listener, PollFlags::IN), PollFd::new(&server, PollFlags::IN)];
        watched.extend(self.debugger.iter().map(|end| PollFd::new(end, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, None))?;
        if watched[0].revents().is_empty() {
            return Ok(None);
        }
        let client = Socket::new(self.listener.accept()?);
        join(server, client.clone(), client.clone(), move || client.finish_writing()).map(Some)
    }
}

impl Debugger {
    /// With a `line`, the debugger loads the script that tells the server of its breakpoints.
    fn command(self, socket: &Path, line: Option<UnnamedSocket>) -> anyhow::Result<Command> {
        let at_socket = |text: &str| OsString::from_iter([text.as_ref(), socket.as_os_str()]);
        Ok(match self {
            Self::Gdb => {
                let mut gdb = Gdb::find()?;
                // With `--lazy`, code arrives after the breakpoints are set.
                gdb.command.args(["-quiet", "-iex", "set breakpoint pending on"]);
                if let Some(line) = line {
                    gdb.command.args(["-iex", "set sysroot /"]);
                    gdb.add_script(line)?;
                }
                gdb.command.arg("-ex").arg(at_socket("target remote "));
                gdb.command
            }
            Self::Lldb => {
                let mut lldb = Lldb::find();
                if let Some(line) = line {
                    lldb.add_script(line)?;
                } else {
                    lldb.command.args(["-o", "platform select remote-linux"]);
                    lldb.command.arg("-o").arg(at_socket("platform connect unix-connect://"));
                }
                let connect = at_socket("process connect --plugin gdb-remote unix-connect://");
                lldb.command.arg("-o").arg(connect);
                lldb.command
            }
        })
    }
}

/// Makes a connection to the server into the line to a debugger's script.
fn open_line(mut server: UnixStream) -> io::Result<UnnamedSocket> {
    server.write_all(b"$QJitScript#ed")?;
    server.read_exact(&mut [0])?;
    let line = UnnamedSocket::new()?;
    let script = Socket::new(line.connect()?);
    join(server, script.clone(), script.clone(), move || script.finish_writing())?;
    Ok(line)
}

/// Copies in both directions, and returns the thread that carries replies. A failure of either end
/// shows at the other as an end of input.
fn join(
    server: UnixStream,
    mut input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    end_output: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let mut to_server = Socket::new(server);
    let mut from_server = to_server.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut input, &mut to_server);
        to_server.finish_writing();
    })?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut from_server, &mut output);
        end_output();
    })
}

fn own(stream: impl AsFd) -> io::Result<OwnedFd> {
    stream.as_fd().try_clone_to_owned()
}
