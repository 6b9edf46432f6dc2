//! The debug server as the child of a debugger. Its name and options are those with which lldb
//! starts lldb-server.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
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
/// Tells that server to debug GPUs too.
pub(super) const GPU_VARIABLE: &str = "JITSCOPE_SERVER_GPU";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// An inherited socket, which is lldb's connection unless there is `ready`.
    #[arg(long)]
    fd: RawFd,
    /// An inherited pipe, which gets a byte when the server listens on the socket.
    #[arg(long)]
    ready: Option<RawFd>,
    #[arg(long)]
    setsid: bool,
    #[arg(long)]
    native_regs: bool,
    /// A CUDA core to serve.
    #[arg(long)]
    core: Option<PathBuf>,
}

pub(super) fn command() -> anyhow::Result<Command> {
    let binary = env::current_exe().context("cannot find jitscope's own binary")?;
    let mut command = Command::new(binary);
    command.arg("gdbserver");
    Ok(command)
}

/// Starts a server of a CUDA core, and returns the path of its socket.
pub(super) fn spawn_for_core(core: &Path) -> anyhow::Result<String> {
    let mut server = command()?;
    server.arg(OsString::from_iter(["--core=".as_ref(), core.as_os_str()]));
    spawn(server)
}

/// The same for programs and their GPUs. `program` is the script whose interpreter the debugger has
/// been given, if there is one.
pub(super) fn spawn_for_gpu(
    script: &UnnamedSocket,
    program: Option<PathBuf>,
) -> anyhow::Result<String> {
    let mut server = command()?;
    server.env(GPU_VARIABLE, "1").env(SCRIPT_VARIABLE, script.path());
    server.env_remove(PROGRAM_VARIABLE).envs(program.map(|path| (PROGRAM_VARIABLE, path)));
    spawn(server)
}

/// For the debugger that this process is to become.
fn spawn(mut server: Command) -> anyhow::Result<String> {
    let socket = UnnamedSocket::new()?;
    let (mut ready, its_end) = io::pipe()?;
    fcntl_setfd(&socket.listener, FdFlags::empty())?;
    fcntl_setfd(&its_end, FdFlags::empty())?;
    let [listener, its_number] =
        [socket.listener.as_raw_fd(), its_end.as_raw_fd()].map(|it| it.to_string());
    // In a session of its own, it is spared the Ctrl-C and Ctrl-Z that are typed at the debugger. Its
    // programs are too, and can read the terminal though they are not in the foreground.
    server.args(["--setsid", "--fd", &listener, "--ready", &its_number]);
    server.spawn().context("cannot start the debug server")?;
    drop(its_end);
    ensure!(ready.read_exact(&mut [0]).is_ok(), "the debugger was not started");
    let path = socket.path();
    hand_down(socket.handle)?;
    Ok(path)
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let socket = inherited(arguments.fd).context("--fd names no open descriptor")?;
    let ready =
        arguments.ready.map(inherited).transpose().context("--ready names no open descriptor")?;
    let mut server = Server::builder().merge_jit(true).on_notice(|line| {
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    });
    if let Some(script) = env::var_os(SCRIPT_VARIABLE) {
        server = server.script(UnixStream::connect(script).context("the debugger has gone")?);
    }
    if env::var_os(GPU_VARIABLE).is_some() {
        server = server.gpu(crate::gpu_agent::command()?);
    }
    if let Some(core) = arguments.core {
        server = server.core(core);
    }
    server = server.for_parent(&[LLDB_VARIABLE, SCRIPT_VARIABLE, GPU_VARIABLE, PROGRAM_VARIABLE]);
    // This fails for the leader of a group, as it does for lldb-server.
    let _ = arguments.setsid.then(setsid);
    if let Some(ready) = ready {
        set_parent_process_death_signal(Some(Signal::TERM))?;
        let server = server.multi(true).start()?;
        File::from(ready).write_all(b"\n")?;
        server.listen(Listener::unnamed(socket))?;
    } else {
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
