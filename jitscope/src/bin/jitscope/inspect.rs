//! `jitscope inspect`.

use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) fn main(_: Arguments) -> anyhow::Result<ExitCode> {
    anyhow::bail!("this build has no `inspect` command")
}
