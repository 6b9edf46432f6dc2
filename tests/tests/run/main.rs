//! `jitscope run`, as its users meet it.

mod archives;
mod bad_input;
mod batches;
mod cc_flags;
mod command_line;
mod compact_relocations;
mod debugging;
mod dwarf;
mod lazy;
mod libraries;
mod limits;
mod native_tools;
mod program;
mod rust;
mod shared_pages;
mod systems;
mod versions;

use std::ffi::OsStr;
use std::process::Command;

use jitscope_tests::{Outcome, Run, Scratch, gdb, jitscope, jitscope_path, lldb};

/// `jitscope run` in `scratch`.
fn command(scratch: &Scratch, arguments: &[impl AsRef<OsStr>]) -> Command {
    let mut command = jitscope();
    command
        .current_dir(scratch.root())
        .env_remove("CC")
        .env_remove("CXX")
        .arg("run")
        .args(arguments);
    command
}

/// Runs `jitscope run` with the words of `arguments`.
fn run(scratch: &Scratch, arguments: &str) -> Outcome {
    command(scratch, &Vec::from_iter(arguments.split_whitespace())).run()
}

/// What gdb prints for `commands`, given `jitscope run` with the words of `arguments`.
fn in_gdb(scratch: &Scratch, commands: &[&str], arguments: &str) -> String {
    debug(gdb(commands).arg("--args"), scratch, arguments)
}

/// The same for lldb.
fn in_lldb(scratch: &Scratch, commands: &[&str], arguments: &str) -> String {
    debug(lldb(commands).arg("--"), scratch, arguments)
}

fn debug(debugger: &mut Command, scratch: &Scratch, arguments: &str) -> String {
    debugger.current_dir(scratch.root()).arg(jitscope_path()).arg("run");
    debugger.args(arguments.split_whitespace()).run().text()
}

/// The value of one line of `--stats`.
fn statistic(outcome: &Outcome, name: &str) -> u64 {
    let value = outcome.stderr.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    value.unwrap_or_else(|| panic!("no {name} in:\n{}", outcome.stderr)).parse().unwrap()
}
