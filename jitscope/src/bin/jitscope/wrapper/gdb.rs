//! Setting gdb up to use the server as it would use the kernel.

use std::ffi::OsString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::net::UnixListener;
use std::process::Command;

use jitscope_jit_proxy::script::GDB_SCRIPT;

use super::launcher::{Launcher, RELINK_TIMEOUT};
use super::unnamed::{UnnamedSocket, own_path, python_to_run};
use super::{cores, server};

/// What the user's gdb was built with.
struct Features {
    python: bool,
    xml: bool,
}

fn find() -> anyhow::Result<(Launcher, Features)> {
    let gdb = Launcher::new("JITSCOPE_GDB", || "gdb".into());
    let answer = Command::new(gdb.command.get_program()).arg("--configuration").output();
    let answer = answer.map_err(|cause| gdb.cannot_start(cause))?;
    let options = String::from_utf8_lossy(&answer.stdout);
    let has = |part| !options.split_whitespace().any(|it| it == format!("--without-{part}"));
    Ok((gdb, Features { python: has("python"), xml: has("expat") }))
}

/// Has gdb run `commands`: with `-ix` before it loads the program, and with `-x` afterwards.
fn source(gdb: &mut Launcher, option: &str, commands: String) -> io::Result<()> {
    let file = gdb.file(|_| commands)?;
    gdb.command.args([option, &file]);
    Ok(())
}

/// Has gdb load the script, which listens at `socket` and keeps the `private` descriptors, and its
/// own, from the programs that gdb starts.
fn add_script(
    gdb: &mut Launcher,
    socket: UnnamedSocket,
    mut private: Vec<RawFd>,
    arguments: &str,
) -> io::Result<()> {
    let listener = gdb.inherit(socket.listener);
    private.push(gdb.inherit(socket.handle));
    let script = gdb.file(|itself| {
        private.push(itself);
        format!("{GDB_SCRIPT}start({listener}, {private:?}, {arguments})\n")
    })?;
    gdb.command.arg("-iex").arg(format!("python {}", python_to_run(&script)));
    Ok(())
}

/// gdb for `jitscope gdb WORDS`.
pub(super) fn wrapped(words: &[OsString]) -> anyhow::Result<Launcher> {
    let (mut gdb, features) = find()?;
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
        let program = debugged.get(1).or_else(|| own.iter().find(|word| cores::is_program(word)));
        add_server(&mut gdb, features, program)?;
    }
    gdb.command.args(own).args(debugged);
    Ok(gdb)
}

fn add_server(gdb: &mut Launcher, has: Features, program: Option<&OsString>) -> anyhow::Result<()> {
    if !has.xml {
        crate::tell("warning: this gdb was built without XML support, so it runs without jitscope");
        return Ok(());
    }
    let (remote, script) = (UnnamedSocket::new()?, UnnamedSocket::new()?);
    // The script names the program at each `run`.
    let server = server::spawn(remote.listener, &script.path(), program.filter(|_| !has.python))?;
    let handle = gdb.inherit(remote.handle);
    let address = own_path(handle);
    if has.python {
        return Ok(add_script(gdb, script, vec![handle], &format!("'{address}', {server}"))?);
    }
    gdb.inherit(script.listener);
    gdb.inherit(script.handle);
    Ok(source(gdb, "-ix", format!("set sysroot /\ntarget extended-remote {address}\n"))?)
}

/// gdb for `jitscope run --debug`, and the listeners that it connects to.
pub(super) fn for_executor(
    script: Option<UnnamedSocket>,
) -> anyhow::Result<(Launcher, Vec<UnixListener>)> {
    let (mut gdb, features) = find()?;
    // With `--lazy`, code arrives after the breakpoints are set.
    gdb.command.args(["-quiet", "-iex", "set breakpoint pending on"]);
    if let Some(script) = script {
        gdb.command.args(["-iex", "set sysroot /"]);
        if features.python {
            add_script(&mut gdb, script, Vec::new(), "None, None")?;
        }
    }
    let (disable, enable) = if features.python {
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
