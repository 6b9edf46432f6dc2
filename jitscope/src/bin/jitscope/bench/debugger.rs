//! Driving gdb and lldb: run to one pending breakpoint, and then ask what they know.
//!
//! The clock stops at the breakpoint. The questions come afterwards, on standard input, since
//! answering them makes a debugger read debug information that it had no need of before.

use std::collections::HashSet;
use std::process::Command;

use super::tools::Tool;
use super::workload::PREFIX;

/// What both debuggers are made to print once the program has stopped or ended.
pub(super) const STOPPED: &str = "jitscope-bench-stopped";

/// How the debugger gets its process.
pub(super) enum Start<'a> {
    Launch(&'a Command),
    /// A debug server's address.
    Connect(&'a str),
}

/// What differs between the debuggers.
pub(super) struct Dialect {
    pub(super) tool: Tool,
    /// Adds the arguments that run to a breakpoint on a function.
    pub(super) add_arguments: fn(&mut Command, Start<'_>, &str),
    /// The report of the breakpoint has this, and the function's name.
    hit: &'static str,
    /// The process's id follows this.
    pub(super) process: &'static str,
    list_functions: &'static str,
    /// A line of that list has this if the function has a source location.
    located: &'static str,
}

pub(super) const GDB: Dialect = Dialect {
    tool: Tool::Gdb,
    add_arguments: gdb,
    hit: "Breakpoint 1, ",
    process: " process ",
    list_functions: "info functions -n",
    located: ":\t",
};

pub(super) const LLDB: Dialect = Dialect {
    tool: Tool::Lldb,
    add_arguments: lldb,
    hit: "frame #0: ",
    process: "Process ",
    list_functions: "image lookup --regex --function",
    located: ".c:",
};

fn gdb(gdb: &mut Command, start: Start<'_>, function: &str) {
    gdb.args(["-quiet", "-nx"]);
    for setting in ["breakpoint pending on", "width 0", "height 0", "confirm off", "sysroot /"] {
        gdb.arg("-iex").arg(format!("set {setting}"));
    }
    let mut commands = vec![format!("break {function}")];
    match start {
        Start::Launch(_) => commands.push("run".into()),
        Start::Connect(at) => commands.extend([format!("target remote {at}"), "continue".into()]),
    }
    commands.extend(["info inferiors".into(), format!("echo {STOPPED}\\n")]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    if let Start::Launch(program) = start {
        gdb.arg("--args").arg(program.get_program()).args(program.get_args());
    }
}

fn lldb(lldb: &mut Command, start: Start<'_>, function: &str) {
    lldb.args(["--no-lldbinit", "--no-use-colors"]);
    let set = format!("breakpoint set --name {function}");
    let mut commands = match start {
        Start::Launch(_) => vec![set, "run".into()],
        Start::Connect(at) => vec![format!("gdb-remote {at}"), set, "continue".into()],
    };
    // lldb echoes each command before it runs it, and `script` would start Python.
    commands.push(format!("command alias {STOPPED} version"));
    lldb.args(commands.iter().flat_map(|command| ["-o", command]));
    if let Start::Launch(program) = start {
        lldb.arg("--").arg(program.get_program()).args(program.get_args());
    }
}

impl Dialect {
    /// The rest of the session, once the program has stopped.
    pub(super) fn questions(&self) -> String {
        format!("{} ^{PREFIX}\nkill\nquit\n", self.list_functions)
    }

    pub(super) fn has_hit(&self, transcript: &str, function: &str) -> bool {
        transcript.lines().any(|line| line.contains(self.hit) && line.contains(function))
    }

    /// How many different functions the answers show with a source location.
    pub(super) fn functions_known(&self, transcript: &str) -> usize {
        let answers = transcript.split_once(STOPPED).unwrap_or_default().1;
        let names = answers
            .lines()
            .filter(|line| line.contains(self.located))
            .filter_map(|line| line.split_once(PREFIX)?.1.split(['(', ' ']).next());
        names.collect::<HashSet<_>>().len()
    }
}
