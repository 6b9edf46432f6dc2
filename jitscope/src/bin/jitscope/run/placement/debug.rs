//! `--debug` and `--debug-listen`: joining a debugger here to the debug server over there.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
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
                let servers = process.debug()?;
                announce(listener.address())?;
                attached.admit(Door { listener, debugger: None, _folder: None }, servers)?;
            }
            (Some(debugger), _) => {
                // A socket file that only this user can reach.
                let folder = tempfile::Builder::new().prefix("jitscope-").tempdir()?;
                let socket = folder.path().join("debug");
                let listener = Listener::bind(&ListenAddress::Unix(socket.clone()))?;
                let servers = process.debug()?;
                let mut command = debugger.command(&socket, are_here);
                let child = command.args(&self.debug_arg).spawn();
                let child = child
                    .with_context(|| format!("cannot start {}", command.get_program().display()))?;
                let child = Pid::from_child(attached.debugger.insert(child));
                let debugger = Some(pidfd_open(child, PidfdFlags::empty())?);
                attached.admit(Door { listener, debugger, _folder: Some(folder) }, servers)?;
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
    fn admit(&mut self, door: Door, [first, second]: [UnixStream; 2]) -> anyhow::Result<()> {
        let replies = door.admit(first)?;
        self.threads.push(replies.context("the debugger or the executor ended before they met")?);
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
    fn command(self, socket: &Path, files_are_here: bool) -> Command {
        let at_socket = |text: &str| OsString::from_iter([text.as_ref(), socket.as_os_str()]);
        match self {
            Self::Gdb => {
                let mut gdb = Command::new("gdb");
                // With `--lazy`, code arrives after the breakpoints are set.
                gdb.args(["-quiet", "-iex", "set breakpoint pending on"]);
                if files_are_here {
                    gdb.args(["-iex", "set sysroot /"]);
                }
                gdb.arg("-ex").arg(at_socket("target remote "));
                gdb
            }
            Self::Lldb => {
                let mut lldb = Command::new(lldb());
                if !files_are_here {
                    lldb.args(["-o", "platform select remote-linux"]);
                    lldb.arg("-o").arg(at_socket("platform connect unix-connect://"));
                }
                lldb.arg("-o")
                    .arg(at_socket("process connect --plugin gdb-remote unix-connect://"));
                lldb
            }
        }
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
