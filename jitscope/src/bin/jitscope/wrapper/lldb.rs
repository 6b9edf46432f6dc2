//! Setting lldb up to start our server where it would start lldb-server.

use std::ffi::OsString;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::unnamed::{
    UnnamedSocket, hand_down, hand_down_file, own_path, python_to_run, unnamed_file,
};
use super::{cores, server};

const SCRIPT: &str = concat!(include_str!("line.py"), include_str!("in_lldb.py"));

/// The user's lldb, or its adapter for editors.
pub(crate) struct Lldb {
    pub(crate) command: Command,
}

impl Lldb {
    pub(crate) fn find() -> Self {
        Self::named_or_newest("JITSCOPE_LLDB", "lldb")
    }

    pub(super) fn find_adapter() -> Self {
        Self::named_or_newest("JITSCOPE_LLDB_DAP", "lldb-dap")
    }

    fn named_or_newest(variable: &str, name: &str) -> Self {
        let named = env::var_os(variable).filter(|named| !named.is_empty());
        Self { command: Command::new(named.map_or_else(|| newest(name), PathBuf::from)) }
    }

    /// Has lldb load the script before anything else.
    pub(crate) fn add_script(&mut self, line: UnnamedSocket) -> io::Result<()> {
        let (listener, handle) = (hand_down(line.listener)?, hand_down(line.handle)?);
        // The script keeps these from the programs that lldb starts, and so must know their numbers.
        let mut commands = unnamed_file()?;
        let others = |script| [handle, commands.as_raw_fd(), script];
        let script =
            hand_down_file(|script| format!("{SCRIPT}start({listener}, {:?})\n", others(script)))?;
        writeln!(commands, "script {}", python_to_run(script))?;
        let commands = own_path(hand_down(commands)?);
        let name = Path::new(self.command.get_program()).file_name().unwrap_or_default();
        let is_adapter = name.to_string_lossy().contains("dap");
        self.command.arg(if is_adapter { "--pre-init-command" } else { "-O" });
        // An lldb without Python fails at the command in the file, and is to carry on.
        self.command.arg(format!("command source -s true -e false {commands}"));
        Ok(())
    }
}

pub(super) fn command(mut lldb: Lldb, words: &[OsString]) -> anyhow::Result<Command> {
    let (own, debugged) =
        words.split_at(words.iter().position(|it| it == "--").unwrap_or(words.len()));
    let mut own = own.to_vec();
    if let Some(core) = cores::take_cuda_core(&mut own) {
        let socket = server::spawn_for_core(&core)?;
        // It would take the GPU's instructions for the CPU's.
        lldb.command.args(["-O", "settings set stop-disassembly-display never"]);
        // Its cache reads 512 bytes at a time, of which the core may have only a part.
        lldb.command.args(["-O", "settings set target.process.disable-memory-cache true", "-o"]);
        lldb.command.arg(format!("process connect --plugin gdb-remote unix-connect://{socket}"));
        lldb.command.args(own);
        return Ok(lldb.command);
    }
    let line = UnnamedSocket::new()?;
    lldb.command.env(server::LLDB_VARIABLE, server::command()?.get_program());
    lldb.command.env(server::SCRIPT_VARIABLE, line.path());
    lldb.add_script(line)?;
    if let Some(perf_code) = cores::replace_core(&mut own) {
        let commands = format!(
            "target modules add {perf_code}\ntarget modules load --file {perf_code} --slide 0\n"
        );
        let commands = own_path(hand_down_file(|_| commands)?);
        lldb.command.arg("-o").arg(format!("command source -s true {commands}"));
    }
    lldb.command.args(own).args(debugged);
    Ok(lldb.command)
}

/// `name`, or else the newest of the `NAME-22` and so on that distributions install.
fn newest(name: &str) -> PathBuf {
    let folders = env::var_os("PATH").unwrap_or_default();
    let files = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
    let version = |file: fs::DirEntry| match file.file_name().to_str()?.strip_prefix(name)? {
        "" => Some((u32::MAX, name.into())),
        suffix => Some((suffix.strip_prefix('-')?.parse().ok()?, file.file_name())),
    };
    files.filter_map(version).max().map_or(name.into(), |(_, name)| name.into())
}
