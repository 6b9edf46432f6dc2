//! Setting gdb up: with the shim for the programs that it traces, or to connect to a server.

use std::ffi::OsString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::net::UnixListener;
use std::process::Command;

use jitscope_jit_proxy::native::{SHIM, SYNTHETIC_MEMORY, synthetic_library};
use jitscope_jit_proxy::script::GDB_SCRIPT;

use super::launcher::{Launcher, RELINK_TIMEOUT};
use super::unnamed::{UnnamedSocket, python_to_run};
use super::{cores, server, shim_server};

/// The user's gdb, and whether it has Python.
fn find() -> anyhow::Result<(Launcher, bool)> {
    let gdb = Launcher::new("JITSCOPE_GDB", || "gdb".into());
    let answer = Command::new(gdb.command.get_program()).arg("--configuration").output();
    let answer = answer.map_err(|cause| gdb.cannot_start(cause))?;
    let options = String::from_utf8_lossy(&answer.stdout);
    Ok((gdb, options.split_whitespace().all(|it| it != "--without-python")))
}

/// Has gdb run `commands`: with `-ix` before it loads the program, and with `-x` afterwards.
fn source(gdb: &mut Launcher, option: &str, commands: String) -> io::Result<()> {
    let file = gdb.file(|_| commands)?;
    gdb.command.args([option, &file]);
    Ok(())
}

/// Has gdb load the script, and make the call that `start` writes for the script's own descriptor.
fn add_script(gdb: &mut Launcher, start: impl FnOnce(RawFd) -> String) -> io::Result<()> {
    let script = gdb.file(|itself| format!("{GDB_SCRIPT}{}\n", start(itself)))?;
    gdb.command.arg("-iex").arg(format!("python {}", python_to_run(&script)));
    Ok(())
}

/// gdb for `jitscope gdb WORDS`.
pub(super) fn wrapped(words: &[OsString]) -> anyhow::Result<Launcher> {
    let (mut gdb, has_python) = find()?;
    let (own, debugged) = words.split_at(words.iter().position(is_args).unwrap_or(words.len()));
    let mut own = own.to_vec();
    if let Some(core) = cores::take_cuda_core(&mut own) {
        let socket = server::spawn_for_core(&core)?;
        source(&mut gdb, "-x", format!("set sysroot /\ntarget remote {socket}\n"))?;
    } else {
        if let Some(perf_code) = cores::replace_core(&mut gdb, &mut own) {
            let add = format!("pipe add-symbol-file {perf_code} | cat >/dev/null");
            source(&mut gdb, "-ix", format!("with confirm off -- {add}\n"))?;
        }
        if has_python {
            add_shim(&mut gdb)?;
        } else {
            crate::tell("warning: this gdb was built without Python, so it runs without jitscope");
        }
    }
    gdb.command.args(own).args(debugged);
    Ok(gdb)
}

fn add_shim(gdb: &mut Launcher) -> anyhow::Result<()> {
    let (server, sockets) = shim_server::spawn()?;
    let [shim_socket, script_socket] = sockets.map(|socket| gdb.inherit(socket));
    let (shim, library) = (gdb.descriptor(|_| SHIM)?, gdb.inherit(synthetic_library()?));
    let start = |script| {
        let files = format!("Files({script}, {shim}, {library}, {script_socket}, {shim_socket})");
        format!("start_native({files}, {server}, {SYNTHETIC_MEMORY})")
    };
    Ok(add_script(gdb, start)?)
}

/// gdb for `jitscope run --debug`, and the listeners that it connects to.
pub(super) fn for_executor(
    script: Option<UnnamedSocket>,
) -> anyhow::Result<(Launcher, Vec<UnixListener>)> {
    let (mut gdb, has_python) = find()?;
    // With `--lazy`, code arrives after the breakpoints are set.
    gdb.command.args(["-quiet", "-iex", "set breakpoint pending on"]);
    if let Some(script) = script {
        gdb.command.args(["-iex", "set sysroot /"]);
        if has_python {
            let (listener, handle) = (gdb.inherit(script.listener), gdb.inherit(script.handle));
            add_script(&mut gdb, |itself| {
                format!("start_remote({listener}, [{handle}, {itself}])")
            })?;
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

/// After this come the program and its arguments.
fn is_args(word: &OsString) -> bool {
    ["--args", "-args", "--no-escape-args"].iter().any(|option| word == option)
}
