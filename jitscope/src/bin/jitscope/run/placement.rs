//! Where `jitscope run` puts the executor.

mod debug;
mod debugger_child;
mod splice;
mod tracer;

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;
use std::{env, io, mem};

use anyhow::{Context, bail};
use jitscope::{Platform, Process, Remote, Session, Termination};
use jitscope_executor::{crash, restart};
use jitscope_rpc_schema::Requirements;

use self::debug::{Attached, Debugging};
use super::inputs::Program;
use crate::forward;
use crate::service::{report_crashes, restore_sigchld, restore_sigpipe};

#[derive(clap::Args)]
pub(super) struct Placement {
    /// Where the code runs: local, spawn, tcp://HOST:PORT, unix://PATH or exec:COMMAND
    /// [default: local, or spawn if another option needs it].
    #[arg(long, value_name = "WHERE")]
    executor: Option<String>,
    /// The key of a TCP executor [default: $XDG_CONFIG_HOME/jitscope/key].
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// The program's working directory, on the executor's machine.
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Add a variable to the program's environment.
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    #[command(flatten)]
    debugging: Debugging,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

impl Placement {
    /// Whether the code runs in this process.
    pub(super) fn is_local(&self) -> bool {
        self.place() == "local"
    }

    fn needs_process(&self) -> bool {
        self.debugging.is_wanted() || self.cwd.is_some() || !self.env.is_empty()
    }

    fn place(&self) -> &str {
        self.executor.as_deref().unwrap_or(if self.needs_process() { "spawn" } else { "local" })
    }

    /// Whether lldb is to be started on the executor, or is tracing this process through a server.
    pub(super) fn is_under_lldb(&self) -> bool {
        self.debugging.starts_lldb() || tracer::is_lldbs_server()
    }

    /// Has `read` get the program for the executor's machine, `link` load it into a new session,
    /// and `start` run it. An executor that lacks what only a new process can have is started again.
    pub(super) fn run<T>(
        self,
        read: impl FnOnce(Platform) -> anyhow::Result<Program>,
        mut link: impl FnMut(&Session, Program) -> anyhow::Result<T>,
        start: impl Fn(&Session, T) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let place = self.place();
        if self.key_file.is_some() && !place.starts_with("tcp://") {
            bail!("--key-file is only for --executor tcp://HOST:PORT, and the executor is {place}");
        }
        if self.is_local() {
            if self.needs_process() {
                bail!("--debug, --debug-listen, --cwd and --env do not work with --executor local");
            }
            let mut program = read(Platform::host())?;
            let (session, reexec) = (local_session()?, mem::take(&mut program.reexec));
            let refusal = match link(&session, program) {
                Ok(linked) => {
                    drop(reexec);
                    return start(&session, linked);
                }
                Err(refusal) => refusal,
            };
            let Some(more) = restart::current().and_then(|it| more_than(it, &refusal)) else {
                return Err(refusal);
            };
            let Err(error) = reexec.restart_with(&more);
            bail!("{refusal:#}\njitscope cannot start itself again with that: {error:#}");
        }

        let (program, first) = if place == "spawn" {
            (read(Platform::host())?, self.remote(place)?.connect_process()?)
        } else {
            // Only the handshake tells what kind of machine that is.
            let (session, process) = self.remote(place)?.connect_process()?;
            (read(session.platform())?, (session, process))
        };
        self.run_elsewhere(place, first, program, link, start)
    }

    /// Takes one executor after another, while they lack something or the debugger asks for more.
    fn run_elsewhere<T>(
        &self,
        place: &str,
        (mut session, mut process): (Session, Process),
        program: Program,
        mut link: impl FnMut(&Session, Program) -> anyhow::Result<T>,
        start: impl Fn(&Session, T) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let (mut requirements, mut attached) = (Requirements::default(), Attached::default());
        let mut recipient = None;
        loop {
            let linked = link(&session, program.clone());
            let mut purpose = "cannot run the program again".to_owned();
            if let Err(refusal) = &linked
                && let Some(more) = more_than(&requirements, refusal)
            {
                purpose = format!("{refusal:#}\nthe executor cannot start again with that");
                requirements = more;
                drop(session);
            } else {
                let started = linked.and_then(|linked| {
                    self.debugging.attach(&mut attached, &process, place == "spawn")?;
                    self.forward_signals(place, &process, &mut recipient)?;
                    Ok(start(&session, linked))
                });
                // The executor has to end first, or a debugger would never be done with it.
                drop(session);
                if started.is_err() || !attached.wants_more()? {
                    drop(attached);
                    return conclude(started.and_then(|outcome| outcome), &process);
                }
            }
            let mut remote = self.remote(place)?;
            if requirements != Requirements::default() {
                remote = remote.env(restart::WANTED, restart::encode(&requirements));
            }
            (session, process) = remote.connect_process().context(purpose)?;
        }
    }

    /// Makes `process` the `recipient` of this command's signals.
    fn forward_signals(
        &self,
        place: &str,
        process: &Process,
        recipient: &mut Option<mpsc::Sender<Process>>,
    ) -> io::Result<()> {
        if let Some(recipient) = recipient {
            let _ = recipient.send(process.clone());
            return Ok(());
        }
        let has_ctrl_c =
            self.debugging.takes_terminal() || place == "spawn" && !self.debugging.is_wanted();
        let ((sender, later), mut program) = (mpsc::channel(), process.clone());
        *recipient = Some(sender);
        forward::signals(move |caught| {
            later.try_iter().for_each(|next| program = next);
            if !(caught.from_terminal && has_ctrl_c) {
                program.signal(caught.signal);
            }
        })
    }

    fn remote(&self, place: &str) -> anyhow::Result<Remote> {
        let binary = || env::current_exe().context("cannot find jitscope's own binary");
        let mut remote = match place {
            // The supervisor runs the debug server, and keeps the debugger's Ctrl-C off the program.
            "spawn" if self.debugging.is_wanted() => Remote::exec(supervisor_command(&binary()?)),
            "spawn" => Remote::spawn(binary()?),
            elsewhere => elsewhere.parse()?,
        };
        remote = self.key_file.iter().fold(remote, Remote::key_file);
        remote = self.cwd.iter().fold(remote, Remote::current_dir);
        remote = self.env.iter().fold(remote, |remote, (name, value)| remote.env(name, value));
        Ok(self.debugging.share_streams(remote)?)
    }
}

/// What to try next after a process with `requirements` has refused a link, if anything.
fn more_than(requirements: &Requirements, refusal: &anyhow::Error) -> Option<Requirements> {
    requirements.with(jitscope_controller::missing_requirements(refusal.downcast_ref()?)?)
}

/// The session is never dropped: the program's threads and exit handlers need its code.
fn local_session() -> anyhow::Result<mem::ManuallyDrop<Session>> {
    restore_sigpipe();
    restore_sigchld();
    report_crashes()?;
    // SAFETY: running the user's code in this process is what the user asked for.
    #[allow(unsafe_code)]
    Ok(mem::ManuallyDrop::new(unsafe { jitscope::in_process() }))
}

fn supervisor_command(binary: &Path) -> OsString {
    let pieces: Vec<_> = binary.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([b"exec '", &pieces.join(&br"'\''"[..])[..], b"' executor --stdio"].concat())
}

/// A program that a signal ends is reported as a shell would, whichever step it had reached.
fn conclude(outcome: anyhow::Result<ExitCode>, process: &Process) -> anyhow::Result<ExitCode> {
    forward::stop();
    if let Some(signal) = process.interruption() {
        return Ok(Termination::Signalled(signal as u8).status().into());
    }
    process.check_output()?;
    if super::lazy_failure::has_happened() {
        return Ok(crate::FAILURE.into());
    }
    let Some(end @ Termination::Signalled(signal)) = process.termination() else {
        return outcome;
    };
    // A crash has had its report, and the others are how users and pipelines end a program.
    let signal = signal.into();
    let is_expected =
        [libc::SIGINT, libc::SIGPIPE].contains(&signal) || forward::has_caught(signal);
    if !crash::SIGNALS.contains(&signal) && !is_expected {
        crate::tell(format_args!("error: the executor {end}"));
    }
    Ok(end.status().into())
}
