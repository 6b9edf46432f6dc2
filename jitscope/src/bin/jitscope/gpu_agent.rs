//! The process in which a debug server has a GPU vendor's debugger library.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The process whose GPU is debugged.
    program: i32,
    /// Its driver.
    library: PathBuf,
}

/// What a server starts one with.
pub(crate) fn command() -> anyhow::Result<[OsString; 2]> {
    let binary = std::env::current_exe().context("cannot find jitscope's own binary")?;
    Ok([binary.into(), "gpu-agent".into()])
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let outcome = jitscope_debug_server::serve_gpu_agent(arguments.program, arguments.library);
    tracing::debug!("the agent ends: {outcome:?}");
    // The library may be stuck, and then so would its destructors be.
    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)?;
    Ok(ExitCode::SUCCESS)
}
