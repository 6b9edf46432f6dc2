//! A forked worker, whose code only its parent's perf map names.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, jitscope, lldb};

use crate::support::wrapped;

fn build(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[fixture("wrappers/perf_forks.c")], &["-g"], "perf_forks")
}

#[test]
fn only_the_code_that_it_inherited_is_named_live_and_in_a_core() {
    let scratch = Scratch::new();
    let mut engine = Command::new(build(&scratch)).arg("wait").background();
    let worker = engine.await_stdout("worker");
    let core = scratch.path("core").display().to_string();

    let mut gdb = gdb(&["bt", &format!("gcore {core}")]);
    let shown = wrapped(gdb.args(["-p", &worker])).run().success().stdout;
    assert_in_order(&shown, &["called ()", " in py::early:/a.py ()", "main ("]);
    for subject in [["--pid", &worker], ["--core", &core]] {
        let listing = jitscope().arg("inspect").args(subject).run().success().stdout;
        assert!(listing.contains("py::early") && !listing.contains("py::late"), "{listing}");
    }
    engine.finish().success();
}

#[test]
fn a_debugger_that_follows_the_fork_has_the_names_after_the_parent_has_gone() {
    let scratch = Scratch::new();
    let program = build(&scratch);
    let mut gdb = gdb(&["set follow-fork-mode child", "break called", "run leave", "bt"]);
    let shown = wrapped(gdb.arg(&program)).run().success().stdout;
    assert_in_order(&shown, &["called ()", " in py::early:/a.py ()", "main ("]);

    let follow = "settings set target.process.follow-fork-mode child";
    let mut lldb = lldb(&[follow, "b called", "run leave", "bt", "kill"]);
    let shown = wrapped(lldb.arg(&program)).run().success().stdout;
    assert_in_order(&shown, &["(lldb) bt", "`called", "`py::early:/a.py", "`main("]);
}

#[test]
fn a_breakpoint_in_inherited_code_is_hit_in_the_worker() {
    let scratch = Scratch::new();
    let program = build(&scratch);
    let commands = [
        "set follow-fork-mode child",
        "tbreak pipe",
        "run",
        "break early",
        "continue",
        "bt",
        "continue",
    ];
    let shown = wrapped(gdb(&commands).arg(&program)).run().success().stdout;
    assert_in_order(
        &shown,
        &["Breakpoint 2, ", "#0 ", "py::early:", "#1 ", "main (", "exited normally"],
    );

    let follow = "settings set target.process.follow-fork-mode child";
    let mut lldb = lldb(&[follow, "b pipe", "run", "b early", "continue", "bt", "continue"]);
    let shown = wrapped(lldb.arg(&program)).run().success().stdout;
    assert_in_order(&shown, &["(lldb) bt", "breakpoint 2.", "`py::early:", "`main(", "status = 0"]);
}
