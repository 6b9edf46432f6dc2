//! The programs of a server, as they pass from one client to the next.

use jitscope_debug_target::{Error, Log, Pid, Result, Target};
use jitscope_jit_proxy::JitProxy;

use crate::host::{Console, Launch, Launcher};

pub(super) const NO_LIFECYCLE: Error = Error::Refused("this target can only be looked at");

pub(crate) struct Debuggee {
    pub(crate) target: JitProxy,
    pub(crate) launcher: Launcher,
    pub(super) console: Console,
    /// Whether no client has had it yet.
    pub(super) is_untouched: bool,
}

impl Debuggee {
    pub(crate) fn new(launcher: Launcher, target: Box<dyn Target>) -> Self {
        Self {
            target: JitProxy::new(target),
            launcher,
            console: Console::Inherited,
            is_untouched: true,
        }
    }

    pub(crate) fn attach(&mut self, pid: Pid) -> Result<()> {
        self.target.lifecycle().ok_or(NO_LIFECYCLE)?.attach(pid)
    }

    pub(crate) fn launch(&mut self, log: &Log) -> Result<Pid> {
        launch(&mut self.target, &self.launcher, &mut self.console, false, log)
    }
}

/// Launches the launcher's command, on a new terminal or on the server's.
pub(super) fn launch(
    target: &mut dyn Target,
    launcher: &Launcher,
    console: &mut Console,
    with_terminal: bool,
    log: &Log,
) -> Result<Pid> {
    let lifecycle = target.lifecycle().ok_or(NO_LIFECYCLE)?;
    let Some(name) = launcher.command.first().filter(|name| !name.is_empty()) else {
        return Err(Error::Refused("no program is named; use `set remote exec-file`"));
    };
    let failed = |source| Error::Launch { program: name.into(), source };
    let Launch { spawn, program, execs, terminal } =
        launcher.prepare(with_terminal).map_err(failed)?;
    let pid = lifecycle.launch(&spawn, program.clone(), execs)?;
    log.notice(format_args!("Process {} created; pid = {pid}", program.display()));
    *console = terminal.map_or(Console::Inherited, Console::Forwarded);
    if !with_terminal && !launcher.stdio_is_taken {
        console.lend(pid);
    }
    Ok(pid)
}
