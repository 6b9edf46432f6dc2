//! The programs of a server, as they pass from one client to the next.

use crate::backend::{Backend, Error, Execution, Result};
use crate::host::{Console, Launch, Launcher};
use crate::ids::Pid;
use crate::log::Log;

pub(crate) struct Debuggee {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) launcher: Launcher,
    pub(super) console: Console,
    /// Whether no client has had it yet.
    pub(super) is_untouched: bool,
}

impl Debuggee {
    pub(crate) fn new(launcher: Launcher, backend: Box<dyn Backend>) -> Self {
        Self { backend, launcher, console: Console::Inherited, is_untouched: true }
    }

    pub(crate) fn launch(&mut self, log: &Log) -> Result<Pid> {
        launch(self.backend.as_mut(), &self.launcher, &mut self.console, false, log)
    }
}

/// Launches the launcher's command, on a new terminal or on the server's.
pub(super) fn launch(
    backend: &mut dyn Execution,
    launcher: &Launcher,
    console: &mut Console,
    with_terminal: bool,
    log: &Log,
) -> Result<Pid> {
    let Some(name) = launcher.command.first().filter(|name| !name.is_empty()) else {
        return Err(Error::Refused("no program is named; use `set remote exec-file`"));
    };
    let failed = |source| Error::Launch { program: name.into(), source };
    let Launch { spawn, program, execs, terminal } =
        launcher.prepare(with_terminal).map_err(failed)?;
    let pid = backend.launch(&spawn, program.clone(), execs)?;
    log.notice(format_args!("Process {} created; pid = {pid}", program.display()));
    *console = terminal.map_or(Console::Inherited, Console::Forwarded);
    if !with_terminal && !launcher.stdio_is_taken {
        console.lend(pid);
    }
    Ok(pid)
}
