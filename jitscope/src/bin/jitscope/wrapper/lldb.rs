//! Setting lldb up to start our server where it would start lldb-server.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;

use jitscope_engines::PROGRAM_VARIABLE;
use jitscope_engines::shebang::in_path;
use jitscope_jit_proxy::script::LLDB_SCRIPT;

use super::installed::installed;
use super::launcher::{Launcher, RELINK_TIMEOUT};
use super::scripts::{first_operand, replace_script};
use super::unnamed::{UnnamedSocket, own_path, python_to_run, unnamed_file};
use super::{cores, server};

/// The options that take no value.
const FLAGS: &[&str] = &[
    "b",
    "batch",
    "d",
    "debug",
    "e",
    "editor",
    "local-lldbinit",
    "no-lldbinit",
    "no-use-colors",
    "Q",
    "source-quietly",
    "w",
    "wait-for",
    "x",
    "X",
];

pub(super) fn find() -> Launcher {
    Launcher::new("JITSCOPE_LLDB", || plain_or_newest("lldb"))
}

/// lldb's adapter for editors.
pub(super) fn find_adapter() -> Launcher {
    let mut adapter = Launcher::new("JITSCOPE_LLDB_DAP", || plain_or_newest("lldb-dap"));
    // To run a program in the editor's terminal it starts itself again, and takes its first
    // argument for its path.
    if let Some(path) = in_path(adapter.command.get_program()) {
        adapter.command.arg0(path);
    }
    adapter
}

fn plain_or_newest(name: &str) -> OsString {
    let found = installed(name);
    match found.keys().next_back() {
        Some(Some(version)) if !found.contains_key(&None) => format!("{name}-{version}").into(),
        _ => name.into(),
    }
}

/// Has lldb run `commands` without echoing them, once it has loaded the program.
fn source(lldb: &mut Launcher, commands: String) -> io::Result<()> {
    let file = lldb.file(|_| commands)?;
    lldb.command.arg("-o").arg(format!("command source -s true {file}"));
    Ok(())
}

fn connect_to(socket: &str) -> String {
    format!("process connect --plugin gdb-remote unix-connect://{socket}")
}

/// Has lldb load the script, which listens at `socket`, before anything else.
fn add_script(lldb: &mut Launcher, socket: UnnamedSocket) -> io::Result<()> {
    let (listener, handle) = (lldb.inherit(socket.listener), lldb.inherit(socket.handle));
    // The script keeps these from the programs that lldb starts, and so must know their numbers.
    let mut commands = unnamed_file()?;
    let private = |script| [handle, commands.as_raw_fd(), script];
    let script = lldb.file(|it| format!("{LLDB_SCRIPT}start({listener}, {:?})\n", private(it)))?;
    writeln!(commands, "script {}", python_to_run(&script))?;
    let commands = own_path(lldb.inherit(commands));
    source_first(lldb, &commands);
    Ok(())
}

/// Has lldb run the commands in a file before it loads the program.
fn source_first(lldb: &mut Launcher, commands: &str) {
    let name = Path::new(lldb.command.get_program()).file_name().unwrap_or_default();
    let is_adapter = name.to_string_lossy().contains("dap");
    lldb.command.arg(if is_adapter { "--pre-init-command" } else { "-O" });
    // An lldb without Python fails at the command in the file, and is to carry on.
    lldb.command.arg(format!("command source -s true -e false {commands}"));
}

fn expect_gpu(lldb: &mut Launcher) -> io::Result<()> {
    let settings = [
        // It would take the GPU's instructions for the CPU's.
        "stop-disassembly-display never",
        "target.use-fast-stepping false",
        // Its cache reads 512 bytes at a time, of which the GPU may have only a part.
        "target.process.disable-memory-cache true",
    ];
    let commands = lldb.file(|_| settings.map(|it| format!("settings set {it}\n")).concat())?;
    source_first(lldb, &commands);
    Ok(())
}

/// `lldb` for `jitscope --gpu lldb WORDS`.
pub(super) fn with_gpu(mut lldb: Launcher, words: &[OsString]) -> anyhow::Result<Launcher> {
    expect_gpu(&mut lldb)?;
    lldb.command.env(server::GPU_VARIABLE, "1");
    wrapped(lldb, words)
}

/// `lldb` for `jitscope lldb WORDS`.
pub(super) fn wrapped(mut lldb: Launcher, words: &[OsString]) -> anyhow::Result<Launcher> {
    let (own, debugged) =
        words.split_at(words.iter().position(|it| it == "--").unwrap_or(words.len()));
    let (mut own, mut debugged) = (own.to_vec(), debugged.to_vec());
    if let Some(core) = cores::take_cuda_core(&mut own) {
        let socket = server::spawn_for_core(&core)?;
        expect_gpu(&mut lldb)?;
        lldb.command.args(["-o", &connect_to(&socket)]).args(own);
        return Ok(lldb);
    }
    let script = UnnamedSocket::new()?;
    lldb.command.env(server::LLDB_VARIABLE, server::command()?.get_program());
    lldb.command.env(server::SCRIPT_VARIABLE, script.path());
    add_script(&mut lldb, script)?;
    let repacked = cores::replace_core(&mut lldb, &mut own);
    let script = replace_script(first_operand(&mut own, FLAGS).or(debugged.get_mut(1)))?;
    lldb.command.env_remove(PROGRAM_VARIABLE);
    if let Some(script) = script {
        lldb.command.env(PROGRAM_VARIABLE, script);
        // Many a script only executes the real program.
        lldb.command.args(["-O", "settings set target.process.stop-on-exec false"]);
    }
    repacked
        .iter()
        .flat_map(|it| &it.warnings)
        .for_each(|it| crate::tell(format_args!("warning: {it}")));
    if let Some(perf_code) = repacked.and_then(|it| it.perf) {
        let perf_code = lldb.file(|_| perf_code.bytes())?;
        let load = format!("target modules load --file {perf_code} --slide 0");
        source(&mut lldb, format!("target modules add {perf_code}\n{load}\n"))?;
    }
    lldb.command.args(own).args(debugged);
    Ok(lldb)
}

/// lldb for `jitscope run --debug`, and the listeners that it connects to.
pub(super) fn for_executor(
    script: Option<UnnamedSocket>,
) -> anyhow::Result<(Launcher, Vec<UnixListener>)> {
    let mut lldb = find();
    let (listener, address) = lldb.socket()?;
    let mut listeners = vec![listener];
    let mut connect = vec![connect_to(&address)];
    let mut run = vec!["process kill".into()];
    if let Some(script) = script {
        add_script(&mut lldb, script)?;
    } else {
        // lldb fetches the executor's files over a connection of its own, which it makes first.
        let (listener, address) = lldb.socket()?;
        listeners.insert(0, listener);
        lldb.command.args(["-o", "platform select remote-linux"]);
        connect.insert(0, format!("platform connect unix-connect://{address}"));
        run.push("platform disconnect".into());
    }
    run.push(format!("settings set plugin.process.gdb-remote.packet-timeout {RELINK_TIMEOUT}"));
    run.extend(connect.iter().cloned().chain(["process continue\n".into()]));
    let run = lldb.file(|_| run.join("\n"))?;
    let run = format!("command source --stop-on-error false --stop-on-continue false {run}");
    let alias = |name| format!("command unalias {name}\ncommand alias {name} {run}\n");
    source(&mut lldb, ["run", "r"].map(alias).concat())?;
    lldb.command.args(connect.iter().flat_map(|command| ["-o", command]));
    Ok((lldb, listeners))
}
