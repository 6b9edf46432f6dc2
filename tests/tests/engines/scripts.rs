//! A script as the program.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use jitscope_tests::{Run, assert_in_order, fixture, gdb, wrapped};

use crate::programs::Program;

fn script(text: &str) -> Program {
    let mut program = Program::new(Vec::new(), None);
    let path = program.scratch.write("my script", text);
    fs::set_permissions(&path, Permissions::from_mode(0o755)).unwrap();
    program.command.push(path.into());
    program
}

#[test]
fn it_gets_its_own_arguments_at_each_run() {
    for first_line in ["#!/bin/sh", "#!/usr/bin/env bash", "#!/usr/bin/env -S bash -e\r"] {
        let program = script(&format!("{first_line}\necho \"got $# $1\"\n")).with(&["a b", "c"]);
        let shown = program.gdb(&["run", "run d"]).run().success().stdout;
        assert_in_order(&shown, &["got 2 a b", "got 1 d"]);
        let shown = program.lldb(&["run", "run d"], &[]).run().success().stdout;
        // lldb prints a program's output from two threads, so the second run's may come first.
        assert!(shown.contains("got 2 a b") && shown.contains("got 1 d"), "{shown}");
    }
}

#[test]
fn a_script_for_gdb_itself_is_not_taken_for_the_program() {
    let (program, commands) = (script("#!/bin/sh\necho ran\n"), script("#!/usr/bin/gdb -x\nrun\n"));
    let shown = wrapped(&gdb(&[])).arg("-x").args(&commands.command).args(&program.command).run();
    assert_in_order(&shown.success().stdout, &["ran"]);
}

#[test]
fn an_engine_behind_a_launcher_gets_its_switches() {
    let program = script(&format!("#!/bin/sh\nexec env node {:?}\n", fixture("engines/crash.js")));
    for mut debugger in [program.gdb(&["run", "bt 20"]), program.lldb(&["run"], &["bt 20"])] {
        assert_in_order(&debugger.run().stdout, &["SIGABRT", "JS:", "checkout"]);
    }
}

#[test]
fn a_missing_interpreter_is_named() {
    let refused = script("#!/usr/bin/env no-such-engine\n").gdb(&["run"]).run().status(125);
    assert_in_order(&refused.stderr, &["my script", "no-such-engine", "cannot be found"]);
}
