//! Code that only a perf map names, for which gdb is given a rendezvous of ours.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb};

use crate::support::wrapped;

fn build(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[fixture("wrappers/perf_only.c")], &["-g"], "perf_only")
}

#[test]
fn it_is_named_in_every_run_and_in_a_child() {
    let scratch = Scratch::new();
    let child =
        ["set detach-on-fork off", "set follow-fork-mode child", "run fork", "bt 2", "continue"];
    let run = ["run", "bt 2", "continue"];
    let commands = [&["break called"][..], &run, &run, &child].concat();
    let session = wrapped(gdb(&commands).arg(build(&scratch))).run().success();
    assert_eq!(session.stdout.matches(" in scripted ()").count(), 3, "{}", session.text());
    assert_eq!(session.stderr, "");
}

#[test]
fn a_gdb_that_waits_without_its_event_loop_goes_on_without_it() {
    let scratch = Scratch::new();
    let commands = ["maint set target-async off", "break called", "run", "continue"];
    let shown = wrapped(gdb(&commands).arg(build(&scratch))).run().success().stdout;
    assert_in_order(&shown, &["Breakpoint 1, called ()", "exited normally"]);
}

#[test]
fn it_is_named_on_attaching() {
    let scratch = Scratch::new();
    let mut program = Command::new(build(&scratch)).arg("wait").background();
    program.await_stdout("waiting");
    let shown =
        wrapped(gdb(&["bt"]).args(["-p", &program.id().to_string()])).run().success().stdout;
    assert_in_order(&shown, &["called ()", " in scripted ()", "main ("]);
    program.finish().success();
}
