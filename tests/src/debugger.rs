//! gdb and lldb in batch mode, free of the user's settings and of the network.

use std::process::Command;

use crate::{jitscope, tool};

/// gdb, about to run `commands` and quit. Add `--args PROGRAM...`, `--pid` or a core file.
pub fn gdb(commands: &[&str]) -> Command {
    let mut gdb = tool("gdb");
    gdb.args(["-batch", "-nx"]).env_remove("DEBUGINFOD_URLS").env_remove("RUST_LOG");
    for setting in [
        "breakpoint pending on",
        "width 0",
        "confirm off",
        "auto-load python-scripts off",
        // gdb writes these in pieces while the program runs, and so into the middle of its lines.
        "print thread-events off",
    ] {
        gdb.arg("-iex").arg(format!("set {setting}"));
    }
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    gdb
}

/// lldb, about to run `commands` and quit. Add `-- PROGRAM...` or `--attach-pid`.
pub fn lldb(commands: &[&str]) -> Command {
    let mut lldb = tool("lldb");
    lldb.args(["--batch", "--no-lldbinit", "--no-use-colors"]);
    lldb.env_remove("DEBUGINFOD_URLS").env_remove("RUST_LOG");
    lldb.args(commands.iter().flat_map(|command| ["-o", command]));
    lldb
}

/// The same command with `jitscope` in front.
pub fn wrapped(plain: &Command) -> Command {
    wrapped_with(&[], plain)
}

/// The same command with `jitscope OPTIONS` in front.
pub fn wrapped_with(options: &[&str], plain: &Command) -> Command {
    let mut command = jitscope();
    let path = plain.get_program().to_str().unwrap();
    let name = ["lldb-dap", "lldb", "gdb"].into_iter().find(|name| path.contains(name)).unwrap();
    command.args(options).arg(name).args(plain.get_args());
    command.env(format!("JITSCOPE_{}", name.to_uppercase().replace('-', "_")), path);
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    plain.get_current_dir().map(|folder| command.current_dir(folder));
    command
}
