//! Listeners of the command that is being measured.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch};

use crate::JITSCOPE;

/// One on loopback and one at a socket file. They are killed on drop.
pub(crate) struct Listeners {
    pub(crate) tcp: String,
    pub(crate) unix: String,
    pub(crate) key: PathBuf,
    _running: ([Background; 2], Scratch),
}

impl Listeners {
    pub(crate) fn start() -> Self {
        let scratch = Scratch::new();
        let socket = format!("unix://{}", scratch.path("socket").display());
        let mut running = ["tcp://127.0.0.1:0", &socket].map(|url| {
            let mut listener = Command::new(JITSCOPE);
            listener.args(["executor", "--listen", url]).env("XDG_CONFIG_HOME", scratch.root());
            listener.background()
        });
        let [tcp, unix] = running.each_mut().map(|listener| listener.await_stderr("Listening on "));
        Self { tcp, unix, key: scratch.path("jitscope/key"), _running: (running, scratch) }
    }
}
