//! The child of gdb that answers the shim inside it.
//!
//! The server holds every file that gdb needs, and gdb opens them through `/proc`. So gdb inherits
//! nothing that it could pass on to a program, even if it has no Python to run the script.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::Context;
use jitscope_engines::PROGRAM_VARIABLE;
use jitscope_jit_proxy::native::{self, SHIM, SYNTHETIC_MEMORY};
use jitscope_jit_proxy::script::GDB_SCRIPT;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Signal, getppid, set_parent_process_death_signal};

use super::unnamed::{UnnamedSocket, python_to_run, unnamed_file};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The process that has become gdb.
    parent: i32,
}

/// Starts one for the gdb that this process is to become. Returns the path of the commands with which
/// gdb is to begin. `program` is the script whose interpreter gdb has been given, if there is one.
pub(super) fn spawn(program: Option<PathBuf>) -> anyhow::Result<String> {
    let UnnamedSocket { listener, handle } = UnnamedSocket::new()?;
    let (mut shim, mut script, mut commands) = (unnamed_file()?, unnamed_file()?, unnamed_file()?);
    let (socket, library) = (File::from(handle), native::synthetic_library()?);
    for file in [&socket, &library, &shim, &script, &commands] {
        fcntl_setfd(file, FdFlags::empty())?;
    }
    let binary = std::env::current_exe().context("cannot find jitscope's own binary")?;
    let mut server = Command::new(binary);
    server.args(["shim-server", &std::process::id().to_string()]);
    server.env_remove(PROGRAM_VARIABLE).envs(program.map(|path| (PROGRAM_VARIABLE, path)));
    // In a group of its own, it is spared the Ctrl-C and Ctrl-Z that are typed at the debugger.
    server.stdin(OwnedFd::from(listener)).stdout(Stdio::null()).process_group(0);
    let server = server.spawn().context("cannot start jitscope's server")?.id();

    let path = |file: &File| format!("/proc/{server}/fd/{}", file.as_raw_fd());
    let paths = [&socket, &shim, &library].map(path);
    shim.write_all(SHIM)?;
    writeln!(script, "{GDB_SCRIPT}start_native({server}, {SYNTHETIC_MEMORY}, *{paths:?})")?;
    // That function is written in Python. Asking gdb beforehand would take as long as starting it.
    writeln!(
        commands,
        "if $_isvoid($_streq)
          shell echo warning: this gdb has no Python, so it runs without jitscope >&2
        else
          python {}
        end",
        python_to_run(&path(&script))
    )?;
    Ok(path(&commands))
}

pub(crate) fn perform(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    if getppid().is_some_and(|parent| parent.as_raw_pid() == arguments.parent) {
        let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let (script, shim) = (listener.accept()?.0, listener.accept()?.0);
        // From here on it sees gdb go, and has files to remove then.
        set_parent_process_death_signal(None)?;
        native::serve(shim, script, |line| crate::tell(line))?;
    }
    Ok(ExitCode::SUCCESS)
}
