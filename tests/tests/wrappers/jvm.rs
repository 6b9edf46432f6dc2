//! The JVM's compiled code, with no perf map.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb, tool};

use crate::support::wrapped;

/// The arguments that run `Hot` with each of its methods in a frame of its own.
fn hot(scratch: &Scratch, flag: &str) -> Vec<String> {
    tool("javac").arg("-d").arg(scratch.root()).arg(fixture("inspect/Hot.java")).run().success();
    let java = tool("java").get_program().to_str().unwrap().to_owned();
    let small = ["-Xmx32m", "-XX:+UseSerialGC", "-XX:CompressedClassSpaceSize=16m"];
    let compiled =
        ["-Xbatch", "-XX:ReservedCodeCacheSize=8m", "-XX:CompileCommand=dontinline,Hot::*"];
    [&[&java[..]][..], &small, &compiled, &[flag, "Hot"]]
        .concat()
        .into_iter()
        .map(Into::into)
        .collect()
}

fn line(marker: &str) -> String {
    let source = std::fs::read_to_string(fixture("inspect/Hot.java")).unwrap();
    format!("Hot.java:{}", 1 + source.lines().position(|line| line.ends_with(marker)).unwrap())
}

fn show(scratch: &Scratch, debugger: &mut Command) -> String {
    wrapped(debugger.current_dir(scratch.root())).run().text()
}

fn assert_crash_is_shown(flag: &str) {
    let scratch = Scratch::new();
    let program = hot(&scratch, flag);
    let mut gdb = gdb(&["handle SIGSEGV nostop noprint pass", "run", "bt"]);
    let mut lldb =
        lldb(&["process launch -s", "process handle SIGSEGV -s false -n false -p true", "c"]);
    lldb.args(["-k", "bt", "-k", "kill", "-k", "quit"]);
    for debugger in [gdb.arg("--args"), lldb.arg("--")] {
        let (crash, call) = (line("crashes here"), line("calls here"));
        let frames = ["long Hot.spin(long)", &crash, "long Hot.outer(long, ", &call, "Interpreter"];
        let shown = show(&scratch, debugger.args(&program));
        assert_in_order(&shown, &[&frames[..], &["JavaCalls::call_helper"]].concat());
    }
}

#[test]
fn a_crash_has_names_and_lines() {
    assert_crash_is_shown("-XX:+PreserveFramePointer");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_crash_needs_no_frame_pointers() {
    assert_crash_is_shown("-XX:-PreserveFramePointer");
}

#[test]
fn an_attach_and_its_core_have_names() {
    let scratch = Scratch::new();
    let keeps = if cfg!(target_arch = "x86_64") { '-' } else { '+' };
    let mut program = hot(&scratch, &format!("-XX:{keeps}PreserveFramePointer"));
    // Otherwise `spin` would go back to the interpreter on taking a new branch.
    program.insert(1, "-XX:TieredStopAtLevel=1".into());
    let mut java = Command::new(&program[0]);
    let mut running = java.args(&program[1..]).arg("wait").current_dir(scratch.root()).background();
    running.await_stdout("ready");

    let pid = running.id().to_string();
    let (all, wait) = ("thread apply all bt", line("waits here"));
    for debugger in [
        gdb(&[all, "gcore core"]).args(["-p", &pid]),
        gdb(&[all]).args([&program[0], "core"]),
        lldb(&["bt all"]).args([&program[0], "-c", "core"]),
    ] {
        let frames = ["long Hot.spin(long)", &wait, "long Hot.outer(long, ", "JavaMain"];
        assert_in_order(&show(&scratch, debugger), &frames);
    }
}
