//! A listening executor of the test's own.

use std::process::Command;

use crate::{Background, Run, Scratch, jitscope, jitscope_path, tool};

/// `jitscope executor --listen` on a free loopback port, with a key of its own. It is killed on drop.
pub struct TcpExecutor {
    url: String,
    _listener: Background,
    scratch: Scratch,
}

impl TcpExecutor {
    pub fn start() -> Self {
        Self::listen(jitscope(), Scratch::new())
    }

    /// From a copy of the command with no DWARF, for a debugger that will fetch the file many times.
    pub fn start_stripped() -> Self {
        let scratch = Scratch::new();
        let copy = scratch.path("executor");
        tool("strip").args(["-g", "-o"]).arg(&copy).arg(jitscope_path()).run().success();
        Self::listen(Command::new(copy), scratch)
    }

    fn listen(mut command: Command, scratch: Scratch) -> Self {
        let mut listener = command
            .args(["executor", "--listen", "tcp://127.0.0.1:0"])
            .env("XDG_CONFIG_HOME", scratch.root())
            .background();
        Self { url: listener.await_stderr("Listening on"), _listener: listener, scratch }
    }

    /// The options that send `jitscope run` here.
    pub fn options(&self) -> [String; 2] {
        let key = self.scratch.path("jitscope/key");
        [format!("--executor={}", self.url), format!("--key-file={}", key.display())]
    }

    /// The same, for the library.
    pub fn remote(&self) -> jitscope::Remote {
        self.url.parse::<jitscope::Remote>().unwrap().key_file(self.scratch.path("jitscope/key"))
    }
}
