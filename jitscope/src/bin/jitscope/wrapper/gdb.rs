//! Setting gdb up to use the server as it would use the kernel.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::process::Command;
use std::{env, io};

use super::unnamed::{UnnamedSocket, hand_down, hand_down_file, own_path, python_to_run};
use super::{cannot_start, cores, server};

const SCRIPT: &str = concat!(include_str!("line.py"), include_str!("in_gdb.py"));

/// The user's gdb, and what it was built with.
pub(crate) struct Gdb {
    pub(crate) command: Command,
    pub(crate) has_python: bool,
    has_xml: bool,
}

impl Gdb {
    pub(crate) fn find() -> anyhow::Result<Self> {
        let named = env::var_os("JITSCOPE_GDB").filter(|name| !name.is_empty());
        let command = Command::new(named.unwrap_or("gdb".into()));
        let answer = Command::new(command.get_program()).arg("--configuration").output();
        let answer = answer.map_err(|error| cannot_start(error, &command))?;
        let has = |part| {
            let without = format!("--without-{part}");
            !String::from_utf8_lossy(&answer.stdout).split_whitespace().any(|it| it == without)
        };
        Ok(Self { has_python: has("python"), has_xml: has("expat"), command })
    }

    /// Has gdb load the script, for a server that the user's own commands connect to.
    pub(crate) fn add_script(&mut self, line: UnnamedSocket) -> io::Result<()> {
        if self.has_python { self.start_script(line, Vec::new(), "None, None") } else { Ok(()) }
    }

    fn start_script(
        &mut self,
        line: UnnamedSocket,
        mut others: Vec<RawFd>,
        arguments: &str,
    ) -> io::Result<()> {
        let listener = hand_down(line.listener)?;
        others.push(hand_down(line.handle)?);
        let script = hand_down_file(|itself| {
            others.push(itself);
            format!("{SCRIPT}start({listener}, {others:?}, {arguments})\n")
        })?;
        self.command.arg("-iex").arg(format!("python {}", python_to_run(script)));
        Ok(())
    }
}

pub(super) fn command(words: &[OsString]) -> anyhow::Result<Command> {
    let mut gdb = Gdb::find()?;
    let (own, debugged) = words.split_at(words.iter().position(is_args).unwrap_or(words.len()));
    let mut own = own.to_vec();
    if let Some(core) = cores::take_cuda_core(&mut own) {
        let commands = format!("set sysroot /\ntarget remote {}\n", server::spawn_for_core(&core)?);
        gdb.command.arg("-x").arg(own_path(hand_down_file(|_| commands)?)).args(own).args(debugged);
        return Ok(gdb.command);
    }
    if let Some(perf_code) = cores::replace_core(&mut own) {
        gdb.command.arg("-ix").arg(own_path(hand_down_file(|_| {
            format!("with confirm off -- pipe add-symbol-file {perf_code} | cat >/dev/null\n")
        })?));
    }
    if !gdb.has_xml {
        crate::tell("warning: this gdb was built without XML support, so it runs without jitscope");
        gdb.command.args(own).args(debugged);
        return Ok(gdb.command);
    }

    let (door, line) = (UnnamedSocket::new()?, UnnamedSocket::new()?);
    // The script names the program at each `run`.
    let program = debugged.get(1).or_else(|| own.iter().find(|word| cores::is_program(word)));
    let server = server::spawn(door.listener, &line.path(), program.filter(|_| !gdb.has_python))?;
    let handle = hand_down(door.handle)?;
    let address = own_path(handle);
    if gdb.has_python {
        gdb.start_script(line, vec![handle], &format!("'{address}', {server}"))?;
    } else {
        hand_down(line.listener)?;
        hand_down(line.handle)?;
        let commands = format!("set sysroot /\ntarget extended-remote {address}\n");
        gdb.command.arg("-ix").arg(own_path(hand_down_file(|_| commands)?));
    }
    gdb.command.args(own).args(debugged);
    Ok(gdb.command)
}

/// After this come the program and its arguments.
fn is_args(word: &OsString) -> bool {
    ["--args", "-args", "--no-escape-args"].iter().any(|option| word == option)
}
