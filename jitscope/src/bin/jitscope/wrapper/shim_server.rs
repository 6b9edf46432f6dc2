//! The child of gdb that answers the shim inside it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;
use std::{env, io};

use anyhow::Context;
use jitscope_jit_proxy::native;

/// Starts one for the gdb that this process is to become. Returns its id, and the sockets for the
/// shim and for the script.
pub(super) fn spawn() -> anyhow::Result<(u32, [UnixStream; 2])> {
    let ((shim, for_shim), (script, for_script)) = (UnixStream::pair()?, UnixStream::pair()?);
    let binary = env::current_exe().context("cannot find jitscope's own binary")?;
    let mut server = std::process::Command::new(binary);
    server.arg("shim-server").stdin(OwnedFd::from(for_shim)).stdout(OwnedFd::from(for_script));
    // In a group of its own, it is spared the Ctrl-C and Ctrl-Z that are typed at the debugger.
    let server = server.process_group(0).spawn().context("cannot start jitscope's server")?;
    Ok((server.id(), [shim, script]))
}

pub(crate) fn perform() -> anyhow::Result<ExitCode> {
    let shim = io::stdin().as_fd().try_clone_to_owned()?;
    let script = io::stdout().as_fd().try_clone_to_owned()?;
    native::serve(shim.into(), script.into(), |line| crate::tell(line))?;
    Ok(ExitCode::SUCCESS)
}
