//! `--debug` and `--debug-listen`: joining a debugger here to the debug server over there.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{env, thread};

use anyhow::{Context, bail};
use jitscope::{Process, Remote};
use jitscope_debug_server::{ListenAddress, Listener};
use jitscope_rpc_schema::Socket;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::executor::announce;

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

    /// Stops the executor and hands it to the debugger, if one is wanted.
    pub(super) fn attach(&self, process: &Process) -> anyhow::Result<Attached> {
        match (self.debug, &self.debug_listen) {
            (Some(debugger), _) => debugger.start(&self.debug_arg, process.debug()?),
            (None, Some(ListenAddress::Stdio)) => {
                let (input, output) = (own(io::stdin())?, own(io::stdout())?);
                join(process.debug()?, File::from(input), File::from(output), || ())
            }
            (None, Some(address)) => join_socket(process.debug()?, accept(address)?),
            (None, None) => Ok(Attached::default()),
        }
    }
}

/// Dropping this waits until the debugger has all that the server said, and has quit if it is ours.
#[derive(Default)]
pub(super) struct Attached {
    replies: Option<thread::JoinHandle<()>>,
    debugger: Option<Child>,
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.replies.take().map(thread::JoinHandle::join);
        self.debugger.as_mut().map(Child::wait);
    }
}

impl Debugger {
    /// The debugger comes in through a socket file that only this user can reach.
    fn start(self, arguments: &[OsString], server: UnixStream) -> anyhow::Result<Attached> {
        let folder = tempfile::Builder::new().prefix("jitscope-").tempdir()?;
        let path = folder.path().join("debug");
        let listener = Listener::bind(&ListenAddress::Unix(path.clone()))?;
        let mut command = self.command(&path);
        let name = command.get_program().display().to_string();
        let mut debugger =
            command.args(arguments).spawn().with_context(|| format!("cannot start {name}"))?;

        let end = pidfd_open(Pid::from_child(&debugger), PidfdFlags::empty())?;
        let mut watched =
            [listener.as_fd(), end.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        retry_on_intr(|| poll(&mut watched, None))?;
        if watched[0].revents().is_empty() {
            bail!("{name} ended before it connected ({})", debugger.wait()?);
        }
        let mut attached = join_socket(server, Socket::new(listener.accept()?))?;
        attached.debugger = Some(debugger);
        Ok(attached)
    }

    fn command(self, socket: &Path) -> Command {
        let (program, option, connect) = match self {
            Self::Gdb => ("gdb".into(), "-ex", "target remote "),
            Self::Lldb => (lldb(), "-o", "process connect --plugin gdb-remote unix-connect://"),
        };
        let mut command = Command::new(program);
        if let Self::Gdb = self {
            // With `--lazy`, code arrives after the breakpoints are set.
            command.args(["-quiet", "-iex", "set breakpoint pending on"]);
        }
        command.arg(option).arg(OsString::from_iter([connect.as_ref(), socket.as_os_str()]));
        command
    }
}

/// `lldb`, or else the newest of the `lldb-22` and so on that distributions install.
fn lldb() -> PathBuf {
    let folders = env::var_os("PATH").unwrap_or_default();
    let files = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
    let version = |file: fs::DirEntry| match file.file_name().to_str()?.strip_prefix("lldb")? {
        "" => Some((u32::MAX, "lldb".into())),
        suffix => Some((suffix.strip_prefix('-')?.parse().ok()?, file.file_name())),
    };
    files.filter_map(version).max().map_or("lldb".into(), |(_, name)| name.into())
}

/// Takes one connection, and stops listening.
fn accept(address: &ListenAddress) -> anyhow::Result<Socket> {
    let listener = Listener::bind(address)?;
    announce(listener.address())?;
    Ok(Socket::new(listener.accept()?))
}

fn join_socket(server: UnixStream, client: Socket) -> anyhow::Result<Attached> {
    join(server, client.clone(), client.clone(), move || client.finish_writing())
}

/// Copies in both directions. A failure of either end shows at the other as an end of input.
fn join(
    server: UnixStream,
    mut input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    end_output: impl FnOnce() + Send + 'static,
) -> anyhow::Result<Attached> {
    let mut to_server = Socket::new(server);
    let mut from_server = to_server.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut input, &mut to_server);
        to_server.finish_writing();
    })?;
    let replies = thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut from_server, &mut output);
        end_output();
    })?;
    Ok(Attached { replies: Some(replies), debugger: None })
}

fn own(stream: impl AsFd) -> io::Result<OwnedFd> {
    stream.as_fd().try_clone_to_owned()
}
