//! 32-bit programs, which are left to gdb, and which the debug server hands on to lldb-server.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb};

use crate::support::{Engine, assert_same, wrapped};

const WARNING: &str = "warning: jitscope cannot serve a 32-bit program";

fn build(scratch: &Scratch, flags: &[&str]) -> PathBuf {
    let flags = [&["-m32", "-nostdlib", "-static", "-g"], flags].concat();
    scratch.build("gcc", &[fixture("wrappers/i386.c")], &flags, "i386")
}

#[test]
fn gdb_debugs_one_that_is_launched_or_reached_by_exec() {
    let scratch = Scratch::new();
    let program = build(&scratch, &[]);
    for launcher in [&[][..], &["/usr/bin/env"]] {
        let mut session = gdb(&["break work", "run", "backtrace", "continue"]);
        session.arg("--args").args(launcher).arg(&program);
        assert_same(session, &["work (x=4)", "_start", "exited with code 010"]);
    }
}

#[test]
fn one_on_the_command_line_gets_the_plain_session_and_a_warning() {
    let scratch = Scratch::new();
    let mut session = lldb(&["breakpoint set -n work", "run", "thread backtrace", "continue"]);
    session.arg(build(&scratch, &[]));
    assert_eq!(wrapped(&session).run().stderr.matches(WARNING).count(), 1);
    assert_same(session, &["work(x=4)", "_start", "exited with status = 8"]);
}

#[test]
fn one_that_is_named_later_leaves_the_next_target_merged() {
    let engine = Engine::build();
    let create = format!("target create {}", build(&engine.0, &[]).display());
    let first = [&create, "breakpoint set -n work", "run", "continue"];
    let second = ["target create engine", "breakpoint set -n checkpoint", "run each:0:100 mark"];
    let mut session = lldb(&[&first[..], &second, &["image list"]].concat());
    let shown = wrapped(session.current_dir(engine.0.root())).run().success().stdout;
    assert_in_order(&shown, &["work(x=4)", "exited with status = 8", "checkpoint"]);
    assert!((1..20).contains(&shown.matches("JIT(").count()), "{shown}");
}

#[test]
fn one_can_be_attached_to() {
    let scratch = Scratch::new();
    let path = build(&scratch, &["-DWAITS"]);
    for is_wrapped in [false, true] {
        let mut program = Command::new(&path).background();
        program.await_stdout("waiting");
        let mut plain = lldb(&["thread backtrace", "process detach"]);
        plain.args(["--attach-pid", &program.id().to_string()]);
        let outcome = if is_wrapped { wrapped(&plain).run() } else { plain.run() }.success();
        assert_in_order(&outcome.stdout, &["i386`call(", "i386`_start", "detached"]);
        assert_eq!(outcome.stderr.contains(WARNING), is_wrapped);
        program.finish().status(8);
    }
}

#[test]
fn one_that_is_reached_by_exec_is_refused_aloud_and_can_run_on() {
    let scratch = Scratch::new();
    let mut session = lldb(&["run"]);
    session.args(["-k", "continue", "-k", "quit", "--", "/usr/bin/env"]).arg(build(&scratch, &[]));
    let refusal = "stop reason = exec: jitscope cannot debug the new program";
    assert_in_order(&wrapped(&session).run().stdout, &[refusal, "exited with status = 8"]);
}
