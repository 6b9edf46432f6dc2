//! Where `jitscope run` puts the executor.

use std::process::ExitCode;

use jitscope::Session;

#[derive(clap::Args)]
pub(super) struct Placement {
    /// Where the code runs.
    #[arg(long, value_name = "WHERE", default_value = "local", value_parser = ["local"])]
    executor: String,
}

impl Placement {
    /// Opens a session, then has `link` load the program and `start` run it.
    #[allow(unsafe_code)]
    pub(super) fn run<T>(
        self,
        link: impl FnOnce(&Session) -> anyhow::Result<T>,
        start: impl FnOnce(&Session, T) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        // SAFETY: running the user's code in this process is what the user asked for.
        let session = std::mem::ManuallyDrop::new(unsafe { jitscope::in_process() });
        start(&session, link(&session)?)
    }
}
