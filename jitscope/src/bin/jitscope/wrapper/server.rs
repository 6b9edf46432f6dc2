//! The debug server as the child of a debugger. Its name and options are those with which lldb
//! starts lldb-server.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, io};

use anyhow::{Context, ensure};
use jitscope_debug_server::{Listener, Server};
use jitscope_engines::PROGRAM_VARIABLE;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, set_parent_process_death_signal, setsid};

use super::unnamed::{UnnamedSocket, hand_down};

/// Tells lldb what to start in place of lldb-server.
pub(super) const LLDB_VARIABLE: &str = "LLDB_DEBUGSERVER_PATH";
/// Tells that server where lldb's script listens.
pub(super) const SCRIPT_VARIABLE: &str = "JITSCOPE_SCRIPT_SOCKET";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// An inherited socket: lldb's connection, or a listener for a debugger of `core`.
    #[arg(long)]
    fd: RawFd,
    #[arg(long)]
    setsid: bool,
    #[arg(long)]
    native_regs: bool,
    /// A CUDA core to serve. A byte on standard output says that it has been read.
    #[arg(long)]
    core: Option<PathBuf>,
}

pub(super) fn command() -> anyhow::Result<Command> {
    let binary = env::current_exe().context("cannot find jitscope's own binary")?;
    let mut command = Command::new(binary);
    command.arg("gdbserver");
    Ok(command)
}

/// Starts a server of a CUDA core for the debugger that this process is to become, and returns the
/// path of its socket.
pub(super) fn spawn_for_core(core: &Path) -> anyhow::Result<String> {
    let socket = UnnamedSocket::new()?;
    let mut server = command()?;
    fcntl_setfd(&socket.listener, FdFlags::empty())?;
    // In a group of its own, it is spared the Ctrl-C and Ctrl-Z that are typed at the debugger.
    server.args(["--fd", &socket.listener.as_raw_fd().to_string()]).process_group(0);
    server.arg(OsString::from_iter(["--core=".as_ref(), core.as_os_str()])).stdout(Stdio::piped());
    let output = server.spawn().context("cannot start the debug server")?.stdout;
    let is_ready = output.is_some_and(|mut output| output.read_exact(&mut [0]).is_ok());
    ensure!(is_ready, "the debugger was not started");
    let path = socket.path();
    hand_down(socket.handle)?;
    Ok(path)
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let socket = inherited(arguments.fd).context("--fd names no open descriptor")?;
    let mut server = Server::builder().merge_jit(true).on_notice(|line| {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    });
    if let Some(script) = env::var_os(SCRIPT_VARIABLE) {
        server = server.script(UnixStream::connect(script).context("the debugger has gone")?);
    }
    server = server.for_parent(&[LLDB_VARIABLE, SCRIPT_VARIABLE, PROGRAM_VARIABLE]);
    if let Some(core) = arguments.core {
        set_parent_process_death_signal(Some(Signal::TERM))?;
        let server = server.core(core).multi(true).start()?;
        io::stdout().write_all(b"\n")?;
        server.listen(Listener::unnamed(socket))?;
    } else {
        // This fails for the leader of a group, as it does for lldb-server.
        let _ = arguments.setsid.then(setsid);
        server.start()?.serve_sockets([socket])?;
    }
    Ok(ExitCode::SUCCESS)
}

#[allow(unsafe_code)]
fn inherited(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call takes only numbers, and fails if the descriptor is not open.
    if descriptor < 3 || unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) } != 0 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: it is open, and this process has opened nothing yet that could own it.
    Ok(unsafe { std::os::fd::FromRawFd::from_raw_fd(descriptor) })
}
