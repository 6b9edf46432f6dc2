//! `jitscope executor`, and the hidden forms in which jitscope starts itself.

use std::fmt::Display;
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::ArgGroup;
use jitscope_debug_server::Server;
use jitscope_inspect::stacks::CrashContext;
use jitscope_transport::{Endpoint, Socket};

use crate::service::{self, Limits, Listener, WholeProcess};

/// Run the code that controllers link, each in a process of its own.
#[derive(clap::Args)]
// A required group would name its hidden members in messages.
#[command(group(ArgGroup::new("mode")))]
#[command(override_usage = "jitscope executor [OPTIONS] <--listen <URL>|--stdio>")]
pub(crate) struct Arguments {
    /// Serve any number of controllers at tcp://HOST:PORT or unix://PATH.
    #[arg(long, value_name = "URL", group = "mode", required_unless_present = "mode")]
    listen: Option<Endpoint>,

    /// Serve one controller on standard input and output.
    #[arg(long, group = "mode")]
    stdio: bool,

    /// The key that TCP controllers need [default: $XDG_CONFIG_HOME/jitscope/key].
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// The most sessions at once.
    #[arg(long, value_name = "N", default_value = "256")]
    max_sessions: NonZeroUsize,

    /// The most connections that have yet to authenticate; a session takes two.
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = clap::value_parser!(u32).range(2..))]
    max_handshakes: u32,

    /// How long a connection may take to authenticate.
    #[arg(long, value_name = "SECONDS", default_value = "10")]
    handshake_timeout: NonZeroU64,

    /// Serve the parent process.
    #[arg(long, hide = true, group = "mode")]
    spawned: bool,

    /// Go on serving the controller at the first descriptor, with the supervisor at the second.
    #[arg(long, hide = true, group = "mode", num_args = 2)]
    inherited: Vec<RawFd>,

    /// Report the crash of the parent process.
    #[arg(long, hide = true, group = "mode")]
    report_crash: Option<CrashContext>,

    /// Serve a debugger for this process, on the sockets that are standard input and output.
    #[arg(long, hide = true, group = "mode")]
    debug_attach: Option<u32>,
}

pub(crate) fn perform(arguments: Arguments) -> anyhow::Result<ExitCode> {
    // SAFETY: the command has started no thread, and its user has asked for controllers' code to run.
    #[allow(unsafe_code)]
    let process = unsafe { WholeProcess::claim() };
    anyhow::ensure!(
        arguments.key_file.is_none() || matches!(arguments.listen, Some(Endpoint::Tcp(_))),
        "--key-file is only for --listen tcp://HOST:PORT; nothing else asks for a key"
    );
    if let Some(endpoint) = &arguments.listen {
        let limits = Limits {
            sessions: arguments.max_sessions.get(),
            handshakes: arguments.max_handshakes as usize,
            handshake_time: Duration::from_secs(arguments.handshake_timeout.get()),
        };
        let listener = Listener::open(process, endpoint, arguments.key_file.as_deref(), limits)?;
        announce(&listener.endpoint()?)?;
        listener.run()?;
    } else if let Some(context) = arguments.report_crash {
        io::stderr().write_all(context.report()?.as_bytes())?;
    } else if let Some(pid) = arguments.debug_attach {
        debug(pid)?;
    } else if let [socket, supervisor] = arguments.inherited[..] {
        service::serve_inherited(process, socket, supervisor)?;
    } else if arguments.spawned {
        service::serve_parent(process)?;
    } else {
        service::supervise_stdio(process)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// In one write, since scripts wait for this line.
pub(crate) fn announce(endpoint: &impl Display) -> io::Result<()> {
    io::stderr().write_all(format!("Listening on {endpoint}\n").as_bytes())
}

/// Sends a zero byte once the process is stopped, or else the reason why it is not.
fn debug(pid: u32) -> anyhow::Result<()> {
    let sockets =
        [io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?];
    let mut supervisor = Socket::new(sockets[0].try_clone()?);
    match Server::builder().attach(pid).once(true).merge_jit(true).start() {
        Ok(server) => {
            supervisor.write_all(&[0])?;
            Ok(server.serve_sockets(sockets)?)
        }
        Err(error) => Ok(write!(supervisor, "{error}")?),
    }
}
