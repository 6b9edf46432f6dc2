//! Setting gdb up: with the shim for the programs that it traces, or to connect to a server.

use std::ffi::OsString;
use std::io;
use std::os::unix::net::UnixListener;
use std::process::Command;

use anyhow::ensure;
use jitscope_jit_proxy::script::GDB_SCRIPT;

use super::launcher::{Launcher, RELINK_TIMEOUT};
use super::scripts::{first_operand, replace_script};
use super::unnamed::{UnnamedSocket, python_to_run};
use super::{cores, server, shim_server};

/// The options that take no value.
const FLAGS: &[&str] = &[
    "batch",
    "batch-silent",
    "f",
    "fullname",
    "n",
    "nh",
    "nowindows",
    "nw",
    "nx",
    "q",
    "quiet",
    "r",
    "readnever",
    "readnow",
    "return-child-result",
    "silent",
    "statistics",
    "tui",
    "w",
    "write",
];

fn find() -> Launcher {
    Launcher::new("JITSCOPE_GDB", || "gdb".into())
}

/// Whether gdb was built with a library, such as `python`.
fn has(gdb: &Launcher, library: &str) -> anyhow::Result<bool> {
    let answer = Command::new(gdb.command.get_program()).arg("--configuration").output();
    let answer = answer.map_err(|cause| gdb.cannot_start(cause))?;
    Ok(String::from_utf8_lossy(&answer.stdout)
        .split_whitespace()
        .all(|it| it.strip_prefix("--without-") != Some(library)))
}

/// Has gdb run `commands`: with `-ix` before it loads the program, and with `-x` afterwards.
fn source(gdb: &mut Launcher, option: &str, commands: String) -> io::Result<()> {
    let file = gdb.file(|_| commands)?;
    gdb.command.args([option, &file]);
    Ok(())
}

/// Has gdb load the script that reports to the debug server, which connects to `socket`.
fn add_script(gdb: &mut Launcher, socket: UnnamedSocket) -> io::Result<()> {
    let (listener, handle) = (gdb.inherit(socket.listener), gdb.inherit(socket.handle));
    let script =
        gdb.file(|itself| format!("{GDB_SCRIPT}start_remote({listener}, [{handle}, {itself}])\n"))?;
    gdb.command.arg("-iex").arg(format!("python {}", python_to_run(&script)));
    Ok(())
}

/// gdb for `jitscope gdb WORDS`.
pub(super) fn wrapped(words: &[OsString]) -> anyhow::Result<Launcher> {
    let mut gdb = find();
    let (mut own, mut debugged) = split_at_args(words);
    if let Some(core) = cores::take_cuda_core(&mut own) {
        let socket = server::spawn_for_core(&core)?;
        source(&mut gdb, "-x", format!("set sysroot /\ntarget remote {socket}\n"))?;
    } else {
        // The script asks for the symbols of every core that is opened.
        cores::replace_core(&mut gdb, &mut own);
        let script =
            replace_script(debugged.get_mut(1).or_else(|| first_operand(&mut own, FLAGS)))?;
        gdb.command.args(["-ix", &shim_server::spawn(script)?]);
    }
    gdb.command.args(own).args(debugged);
    Ok(gdb)
}

/// gdb for `jitscope --gpu gdb WORDS`. Only as a server's client can it be shown threads that Linux lacks.
pub(super) fn with_gpu(words: &[OsString]) -> anyhow::Result<Launcher> {
    let mut gdb = find();
    let (mut own, mut debugged) = split_at_args(words);
    if cores::take_cuda_core(&mut own.clone()).is_some() {
        return wrapped(words);
    }
    ensure!(
        has(&gdb, "python")? && has(&gdb, "expat")?,
        "--gpu needs a gdb with Python and XML support; name one in JITSCOPE_GDB"
    );
    let program = replace_script(debugged.get_mut(1).or_else(|| first_operand(&mut own, FLAGS)))?;
    let script = UnnamedSocket::new()?;
    let socket = server::spawn_for_gpu(&script, program)?;
    add_script(&mut gdb, script)?;
    let adjustments = python_to_run(&gdb.file(|_| include_str!("with_gpu.py").to_owned())?);
    let commands = format!(
        "set sysroot /
        set displaced-stepping off
        set print thread-events off
        python {adjustments}
        target extended-remote {socket}\n"
    );
    source(&mut gdb, "-ix", commands)?;
    gdb.command.args(own).args(debugged);
    Ok(gdb)
}

/// gdb for `jitscope run --debug`, and the listeners that it connects to.
pub(super) fn for_executor(
    script: Option<UnnamedSocket>,
) -> anyhow::Result<(Launcher, Vec<UnixListener>)> {
    let mut gdb = find();
    let has_python = has(&gdb, "python")?;
    // With `--lazy`, code arrives after the breakpoints are set.
    gdb.command.args(["-quiet", "-iex", "set breakpoint pending on"]);
    if let Some(script) = script {
        gdb.command.args(["-iex", "set sysroot /"]);
        if has_python {
            add_script(&mut gdb, script)?;
        }
    }
    let (disable, enable) = if has_python {
        source(&mut gdb, "-ix", format!("python\n{}end\n", include_str!("between_runs.py")))?;
        ("python jitscope_disable()", "python jitscope_enable()")
    } else {
        ("", "enable")
    };
    let (listener, address) = gdb.socket()?;
    let connect = format!("target remote {address}");
    let run = format!(
        "define run
          if $argc
            echo The program's arguments are those that jitscope run was given.\\n
          else
            {disable}
            if $_thread
              kill
            end
            with remotetimeout {RELINK_TIMEOUT} -- {connect}
            {enable}
            continue
          end
        end
        document run
        Link the program into a new executor, and run it from its start.
        end\n"
    );
    let define = format!("with confirm off -- source {}", gdb.file(|_| run)?);
    gdb.command.args(["-iex", &define, "-ex", &connect]);
    Ok((gdb, vec![listener]))
}

/// gdb's own words, and then `--args` with the program and its arguments.
fn split_at_args(words: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let is_args = |word| ["--args", "-args", "--no-escape-args"].iter().any(|it| word == it);
    let (own, debugged) = words.split_at(words.iter().position(is_args).unwrap_or(words.len()));
    (own.to_vec(), debugged.to_vec())
}
