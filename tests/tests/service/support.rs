//! A listener of the test's own, and ways to look at processes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use jitscope::{Remote, Session};
use jitscope_tests::{
    Background, Run, Scratch, TIME_LIMIT, fixture, jitscope, jitscope_path, tool,
};
use jitscope_transport::admission::{self, Ticket};
use jitscope_transport::{Connection, Endpoint, Key};
use rustix::process::{Pid, Signal, kill_process};

/// `jitscope executor --listen`, with a key and a program to run.
pub struct Lab {
    pub listener: Background,
    pub url: String,
    pub scratch: Scratch,
}

impl Lab {
    pub fn tcp() -> Self {
        Self::with(&[])
    }

    pub fn with(options: &[&str]) -> Self {
        Self::start(Scratch::new(), "tcp://127.0.0.1:0", options)
    }

    pub fn unix() -> Self {
        let scratch = Scratch::new();
        let url = format!("unix://{}", scratch.path("socket").display());
        Self::start(scratch, &url, &[])
    }

    fn start(scratch: Scratch, url: &str, options: &[&str]) -> Self {
        compile(&scratch, "behave");
        let mut listener = configured(&scratch)
            .args(["executor", "--listen", url])
            .args(options)
            .env("RUST_LOG", "warn")
            .background();
        Self { url: listener.await_stderr("Listening on"), listener, scratch }
    }

    pub fn key_file(&self) -> PathBuf {
        self.scratch.path("jitscope/key")
    }

    /// Every kind of executor in another process.
    pub fn remote_executors(&self) -> [String; 3] {
        ["spawn".into(), exec_here(), self.url.clone()]
    }

    pub fn all_executors(&self) -> Vec<String> {
        ["local".into()].into_iter().chain(self.remote_executors()).collect()
    }

    /// `jitscope run`, short of its inputs.
    pub fn controller(&self, executor: &str) -> Command {
        let mut command = configured(&self.scratch);
        command.args(["run", "--executor", executor]);
        command
    }

    /// Runs `behave.c`. More arguments can follow.
    pub fn behave(&self, executor: &str, action: &str) -> Command {
        let mut command = self.controller(executor);
        command.args(["behave.o", "--", action]);
        command
    }

    /// Runs a bash script, in which `"$@"` is `command`.
    pub fn shell(&self, script: &str, command: &Command) -> Command {
        let mut shell = tool("bash");
        shell.args(["-o", "pipefail", "-c", script, "bash"]);
        wrap(shell, command)
    }

    pub fn remote(&self) -> Remote {
        self.url.parse::<Remote>().unwrap().key_file(self.key_file())
    }

    pub fn session(&self) -> Session {
        self.remote().connect().unwrap()
    }

    /// The control and request connections of a session, admitted and no more.
    pub fn admitted(&self) -> [Connection; 2] {
        let endpoint: Endpoint = self.url.parse().unwrap();
        let (key, ticket) = (Key::load(Some(&self.key_file())).unwrap(), Ticket::new().unwrap());
        [ticket, ticket.partner()].map(|ticket| {
            let socket = endpoint.connect(TIME_LIMIT).unwrap();
            socket.set_timeout(Some(TIME_LIMIT)).unwrap();
            admission::apply(socket, Some(&key), ticket).unwrap()
        })
    }

    #[track_caller]
    pub fn assert_serving(&self) {
        assert_eq!(self.behave(&self.url, "answer").run().success().text(), "answer 42\n");
    }

    /// The listener adopts orphans, so no session has a process left when it has no child.
    #[track_caller]
    pub fn await_no_sessions(&self) {
        eventually("the sessions end", || children(self.listener.id()).is_empty());
    }
}

/// `jitscope`, with `scratch` as its directory and the home of its default key.
pub fn configured(scratch: &Scratch) -> Command {
    let mut command = jitscope();
    command.current_dir(scratch.root()).env("XDG_CONFIG_HOME", scratch.root());
    // lldb keeps the files that it fetches there.
    command.env("HOME", scratch.root());
    command
}

/// `outer`, with `inner` as its last arguments and in the surroundings of that.
pub fn wrap(mut outer: Command, inner: &Command) -> Command {
    outer.arg(inner.get_program()).args(inner.get_args());
    outer.current_dir(inner.get_current_dir().unwrap_or(Path::new(".")));
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer
}

pub fn exec_here() -> String {
    format!("exec:'{}' executor --stdio", jitscope_path().display())
}

pub fn source(name: &str) -> PathBuf {
    fixture(&format!("service/{name}.c"))
}

pub fn compile(scratch: &Scratch, name: &str) -> PathBuf {
    scratch.build("gcc", &[source(name)], &["-c", "-g", "-w"], &format!("{name}.o"))
}

/// For a state that no event announces.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIME_LIMIT;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn children(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    lists.split_whitespace().map(|id| id.parse().unwrap()).collect()
}

pub fn descendants(process: u32) -> Vec<u32> {
    children(process)
        .into_iter()
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

/// A field of `/proc/PID/status`, unless the process is gone.
pub fn status(process: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().into()))
}

#[track_caller]
pub fn await_end(process: u32) {
    let ended = || status(process, "State").is_none_or(|state| state.starts_with('Z'));
    eventually(&format!("process {process} ends"), ended);
}

/// Kills a process that the test caused to start, if it is still there.
pub fn kill(process: u32) {
    let _ = kill_process(Pid::from_raw(process as i32).unwrap(), Signal::KILL);
}
