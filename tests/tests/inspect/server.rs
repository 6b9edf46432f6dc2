//! Starting the debug server, and gdb and lldb on it.

use std::ffi::OsStr;

use jitscope_tests::{Background, Run, Scratch, gdb, jitscope, lldb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Gdb,
    Lldb,
}

pub struct Server {
    pub process: Background,
    /// `HOST:PORT`.
    pub address: String,
}

impl Server {
    /// `jitscope debug-server OPTIONS ADDRESS REST`, in the scratch folder.
    pub fn start(scratch: &Scratch, options: &[&str], rest: &[impl AsRef<OsStr>]) -> Self {
        let mut command = jitscope();
        command.current_dir(scratch.root()).env("TMPDIR", scratch.root());
        command.args(["debug-server", "--once"]).args(options).arg("127.0.0.1:0").args(rest);
        let mut process = command.background();
        let announcement = process.await_stderr("Listening on");
        let port = announcement.rsplit([' ', ':']).next().unwrap();
        Self { process, address: format!("127.0.0.1:{port}") }
    }

    /// A debugger that connects and then runs `commands`.
    pub fn client(&self, client: Client, commands: &[&str]) -> std::process::Command {
        let address = &self.address;
        match client {
            Client::Gdb => {
                let connect = format!("target remote {address}");
                gdb(&[&["set sysroot", &connect], commands].concat())
            }
            Client::Lldb => lldb(&[&[&*format!("gdb-remote {address}")], commands].concat()),
        }
    }

    /// What a debugger prints, and then the server and its program.
    #[track_caller]
    pub fn debug(self, client: Client, commands: &[&str]) -> (String, String) {
        let transcript = self.client(client, commands).run().text();
        (transcript, self.process.finish().text())
    }
}
