//! Reaching an executor in another process.
//!
//! However it is reached, the result is the same pair: a [`Peer`](jitscope_transport::Peer) for
//! requests, and a watcher thread that learns how the process ends. When requests find their
//! connection closed, the watcher has the reason.

mod capture;
mod error;
mod executor;
mod output;
mod process;
mod setup;
#[allow(unsafe_code)]
mod signal;
mod spawned;
mod supervised;

use std::ffi::OsString;
use std::fmt;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use jitscope_rpc_schema::handshake::Role;
use jitscope_rpc_schema::{self as rpc, Executor, Feature};
use jitscope_transport::{BadEndpoint, Endpoint};

use capture::Capture;
pub use capture::Output;
pub use error::RemoteError;
use error::{Attempt, Cause};
use executor::RemoteExecutor;
pub use process::Process;
use setup::ProcessSetup;

use crate::Session;

/// How to reach an executor in another process, and what that process starts with.
///
/// ```no_run
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let remote: jitscope::Remote = "tcp://10.1.2.3:7000".parse()?;
/// let session = remote.key_file("lab.key").connect()?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Remote {
    route: Route,
    key_file: Option<PathBuf>,
    capture_limit: Option<usize>,
    setup: ProcessSetup,
}

#[derive(Debug)]
enum Route {
    Spawn(PathBuf),
    Listener(Endpoint),
    Exec(OsString),
}

impl Remote {
    fn new(route: Route) -> Self {
        Self { route, key_file: None, capture_limit: None, setup: ProcessSetup::default() }
    }

    /// A child process, made from the `jitscope` command at `binary`. A bare name is found in `PATH`.
    ///
    /// It outlives a Ctrl-C that this process handles, unless it is [running a
    /// program](Session::run_program).
    pub fn spawn(binary: impl Into<PathBuf>) -> Self {
        Self::new(Route::Spawn(binary.into()))
    }

    /// The listener at `HOST:PORT`.
    pub fn tcp(address: impl Into<String>) -> Self {
        Self::new(Route::Listener(Endpoint::Tcp(address.into())))
    }

    /// The listener at a socket file.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self::new(Route::Listener(Endpoint::Unix(path.into())))
    }

    /// Whatever the shell `command` reaches, such as `ssh host jitscope executor --stdio`.
    pub fn exec(command: impl Into<OsString>) -> Self {
        Self::new(Route::Exec(command.into()))
    }

    /// The key for TCP, instead of `$XDG_CONFIG_HOME/jitscope/key`.
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.key_file = Some(path.into());
        self
    }

    /// The executor's working directory, on its own machine.
    pub fn current_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.setup.directory = Some(path.into());
        self
    }

    /// Adds a variable to the executor's environment.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.setup.environment.push((name.into(), value.into()));
        self
    }

    /// The program's standard input, instead of this process's. Unless the executor is spawned, it
    /// is read ahead of the program, as `ssh` does.
    pub fn stdin(mut self, source: impl Into<OwnedFd>) -> Self {
        self.setup.stdin = Some(source.into());
        self
    }

    /// The program's standard output, instead of this process's.
    pub fn stdout(mut self, sink: impl Into<OwnedFd>) -> Self {
        self.setup.stdout = Some(sink.into());
        self
    }

    /// The program's standard error, instead of this process's. Crash reports go there too.
    pub fn stderr(mut self, sink: impl Into<OwnedFd>) -> Self {
        self.setup.stderr = Some(sink.into());
        self
    }

    /// Keeps the program's standard output and error for [`Process::take_output`]. Of each, the first
    /// `limit` bytes since it was last taken are kept.
    pub fn capture_output(mut self, limit: usize) -> Self {
        self.capture_limit = Some(limit);
        self
    }

    /// Starts the executor. Dropping the session makes it exit, and waits for that and for the
    /// last of its output.
    pub fn connect(self) -> Result<Session, RemoteError> {
        self.connect_process().map(|(session, _)| session)
    }

    /// As [`Remote::connect`], with a handle for signalling and debugging the executor's process.
    pub fn connect_process(self) -> Result<(Session, Process), RemoteError> {
        let route = self.route.to_string();
        let _span = tracing::info_span!("connect", executor = route).entered();
        let executor = self.start().map_err(|cause| RemoteError(Attempt::Connect(route, cause)))?;
        let process = executor.process.clone();
        Ok((jitscope_controller::open(executor.machine, Arc::new(executor)), process))
    }

    fn start(self) -> Result<RemoteExecutor, Cause> {
        let Self { route, key_file, capture_limit, mut setup } = self;
        let mut capture = None;
        if let Some(limit) = capture_limit {
            if setup.stdout.is_some() || setup.stderr.is_some() {
                return Err(Cause::CapturedAndRedirected);
            }
            let (started, [stdout, stderr]) = Capture::start(limit)?;
            (capture, setup.stdout, setup.stderr) = (Some(started), Some(stdout), Some(stderr));
        }
        let mut executor = match &route {
            Route::Spawn(binary) => spawned::start(binary, setup),
            Route::Listener(endpoint) => supervised::dial(endpoint, key_file.as_deref(), setup),
            Route::Exec(command) => supervised::exec(command, setup),
        }?;
        if capture.is_some() {
            Feature::OUTPUT
                .require(Role::Executor, executor.version())
                .map_err(rpc::Error::from)?;
        }
        executor.process.capture = capture;
        Ok(executor)
    }
}

/// The spellings of `--executor`: `spawn` (the `jitscope` in `PATH`), `tcp://HOST:PORT`,
/// `unix://PATH` and `exec:COMMAND`.
impl FromStr for Remote {
    type Err = RemoteError;

    fn from_str(text: &str) -> Result<Self, RemoteError> {
        match text.strip_prefix("exec:") {
            Some(command) if !command.trim().is_empty() => Ok(Self::exec(command)),
            None if text == "spawn" => Ok(Self::spawn("jitscope")),
            _ => match text.parse() {
                Ok(endpoint) => Ok(Self::new(Route::Listener(endpoint))),
                Err(BadEndpoint) => Err(RemoteError(Attempt::Spelling(text.into()))),
            },
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spawn(binary) => write!(f, "spawned from {}", binary.display()),
            Self::Listener(endpoint) => write!(f, "at {endpoint}"),
            Self::Exec(command) => write!(f, "behind `{}`", command.display()),
        }
    }
}
