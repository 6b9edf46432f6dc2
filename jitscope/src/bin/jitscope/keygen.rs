//! `jitscope keygen`.

use std::path::PathBuf;
use std::process::ExitCode;

use jitscope_transport::Key;

/// Make a key for an executor that listens on TCP, and for its controllers.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to write, with mode 0600; it must not exist yet.
    file: PathBuf,
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    Key::create(&arguments.file)?;
    Ok(ExitCode::SUCCESS)
}
