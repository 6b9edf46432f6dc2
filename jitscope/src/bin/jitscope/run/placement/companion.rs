//! The debugger that `--debug` starts. It outlasts each run of the program: its `run` command is
//! made to connect again, which asks for a new executor.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command};
use std::thread::JoinHandle;

use jitscope_debug_server::{ListenAddress, Listener};
use jitscope_transport::Socket;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tempfile::TempDir;

use super::door::{admit, await_caller, join};
use crate::wrapper::{Gdb, Lldb, UnnamedSocket, cannot_start};

/// How long a debugger waits for the program to be linked again, in seconds.
const PATIENCE: u32 = 600;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Debugger {
    Gdb,
    Lldb,
}

/// Dropping this waits until the debugger has quit.
pub(super) struct Companion {
    child: Child,
    /// A pidfd.
    end: OwnedFd,
    /// One for each connection that a run takes, in the order in which they are made.
    doors: Vec<Listener>,
    /// Only this user can reach the sockets in it.
    _folder: TempDir,
}

impl Companion {
    /// With a `spare` connection to the server, the executor's files are this machine's, and the
    /// debugger loads the script that tells the server of its breakpoints.
    pub(super) fn start(
        debugger: Debugger,
        arguments: &[OsString],
        spare: Option<UnixStream>,
    ) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().prefix("jitscope-").tempdir()?;
        let line = spare.map(open_line).transpose()?;
        let has_platform = debugger == Debugger::Lldb && line.is_none();
        let names = &["platform", "debug"][usize::from(!has_platform)..];
        let door = |name| Listener::bind(&ListenAddress::Unix(folder.path().join(name)));
        let doors = names.iter().map(door).collect::<Result<_, _>>()?;
        let mut command = match debugger {
            Debugger::Gdb => gdb(folder.path(), line)?,
            Debugger::Lldb => lldb(folder.path(), line)?,
        };
        let child = command.args(arguments).spawn().map_err(|it| cannot_start(it, &command))?;
        let end = pidfd_open(Pid::from_child(&child), PidfdFlags::empty())?;
        Ok(Self { child, end, doors, _folder: folder })
    }

    /// Joins the debugger's connections to `servers`. Returns `None` if either side ends first.
    pub(super) fn admit(
        &self,
        servers: Vec<UnixStream>,
    ) -> io::Result<Option<Vec<JoinHandle<()>>>> {
        let admit = |(door, server)| admit(door, server, Some(self.end.as_fd()));
        self.doors.iter().zip(servers).map(admit).collect()
    }

    /// Waits until it asks for another run, or quits.
    pub(super) fn wants_more(&self) -> io::Result<bool> {
        await_caller(&self.doors[0], &[self.end.as_fd()])
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        // A debugger that waits there would never quit.
        self.doors.clear();
        let _ = self.child.wait();
    }
}

/// The start of a debugger's command, with the path of a file in `folder` as its last word.
fn naming(start: &str, folder: &Path, file: &str) -> io::Result<String> {
    let is_plain =
        |path: &&str| !path.contains(|it: char| it.is_control() || "\"'`\\$%".contains(it));
    let path = folder.join(file);
    let odd =
        || io::Error::other(format!("a debugger cannot be given the path {path:?}; set TMPDIR"));
    Ok(format!("{start}{}", path.to_str().filter(is_plain).ok_or_else(odd)?))
}

fn gdb(folder: &Path, line: Option<UnnamedSocket>) -> anyhow::Result<Command> {
    let mut gdb = Gdb::find()?;
    // With `--lazy`, code arrives after the breakpoints are set.
    gdb.command.args(["-quiet", "-iex", "set breakpoint pending on"]);
    if let Some(line) = line {
        gdb.command.args(["-iex", "set sysroot /"]);
        gdb.add_script(line)?;
    }
    let connect = naming("target remote ", folder, "debug")?;
    let (rest, wake) = if gdb.has_python {
        fs::write(folder.join("between_runs.py"), include_str!("between_runs.py"))?;
        gdb.command.arg("-ix").arg(folder.join("between_runs.py"));
        ("python jitscope_rest()", "python jitscope_wake()")
    } else {
        ("", "enable")
    };
    let run = format!(
        "define run
          if $argc
            echo The program's arguments are those that jitscope run was given.\\n
          else
            {rest}
            if $_thread
              kill
            end
            with remotetimeout {PATIENCE} -- {connect}
            {wake}
            continue
          end
        end
        document run
        Link the program into a new executor, and run it from its start.
        end\n"
    );
    fs::write(folder.join("run"), run)?;
    let define = naming("with confirm off -- source ", folder, "run")?;
    gdb.command.args(["-iex", &define, "-ex", &connect]);
    Ok(gdb.command)
}

fn lldb(folder: &Path, line: Option<UnnamedSocket>) -> anyhow::Result<Command> {
    let mut lldb = Lldb::find();
    let quoted = |start, file| naming(start, folder, file).map(|text| text + "'");
    let mut connect =
        vec![quoted("process connect --plugin gdb-remote 'unix-connect://", "debug")?];
    let mut run = vec!["process kill".into()];
    match line {
        Some(line) => lldb.add_script(line)?,
        None => {
            lldb.command.args(["-o", "platform select remote-linux"]);
            connect.insert(0, quoted("platform connect 'unix-connect://", "platform")?);
            run.push("platform disconnect".into());
        }
    }
    run.push(format!("settings set plugin.process.gdb-remote.packet-timeout {PATIENCE}"));
    run.extend(connect.iter().cloned().chain(["process continue\n".into()]));
    fs::write(folder.join("run"), run.join("\n"))?;

    let source = quoted("command source --stop-on-error false --stop-on-continue false '", "run")?;
    let aliases =
        ["run", "r"].map(|it| format!("command unalias {it}\ncommand alias {it} {source}\n"));
    fs::write(folder.join("aliases"), aliases.concat())?;
    lldb.command.arg("-o").arg(quoted("command source --silent-run true '", "aliases")?);
    lldb.command.args(connect.iter().flat_map(|command| ["-o", command]));
    Ok(lldb.command)
}

/// Makes a connection to the server into the line to a debugger's script.
fn open_line(mut server: UnixStream) -> io::Result<UnnamedSocket> {
    server.write_all(b"$QJitScript#ed")?;
    server.read_exact(&mut [0])?;
    let line = UnnamedSocket::new()?;
    let script = Socket::new(line.connect()?);
    join(server, script.clone(), script.clone(), move || script.finish_writing())?;
    Ok(line)
}
