//! `jitscope stacks -p`.

use std::process::Command;

use jitscope_tests::{Background, Outcome, Run, Scratch, assert_in_order, gdb, jitscope, tool};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{await_stop, build, from_source, start};

fn stacks(program: &Background) -> Command {
    let mut command = jitscope();
    command.args(["stacks", "-p", &program.id().to_string()]);
    command
}

/// Returns once the main thread is in `function`.
fn stacks_in(program: &Background, function: &str) -> Outcome {
    let mut looks = (0..1000).map(|_| stacks(program).run().success());
    looks.find(|it| it.stdout.lines().nth(3).is_some_and(|line| line.contains(function))).unwrap()
}

#[test]
fn like_threads_are_grouped_with_their_inlined_calls_and_lines() {
    let scratch = Scratch::new();
    let program = start(&build(&scratch, "threads"), &["3"]);
    let is_settled = |shown: &String| shown.contains("3 threads: ") && shown.contains("in spin at");
    let shown = (0..1000).map(|_| stacks_in(&program, "epoll").stdout).find(is_settled).unwrap();
    let waiters =
        ["3 threads: ", "(waiter)\n", "rest at", "threads.c:19 (inlined)", "wait_for_ever at"];
    assert_in_order(
        &shown,
        &[&["(threads)\n", "main at", "_start"], &waiters[..], &["(spinner)"]].concat(),
    );
    assert!(!shown.contains("cannot be read"), "{shown}");
}

#[test]
fn the_frames_are_gdbs() {
    let scratch = Scratch::new();
    let program = start(&build(&scratch, "threads"), &["0"]);
    stacks_in(&program, "epoll");
    let json: Value = stacks(&program).arg("--json").run().success().stdout.parse().unwrap();
    assert_eq!((&json["version"], &json["stacks"][0]["complete"]), (&1.into(), &true.into()));
    let frames = json["stacks"][0]["frames"].as_array().unwrap();
    let ours = frames.iter().map(|frame| {
        let line = frame["functions"][0]["line"].as_u64().unwrap_or(0);
        format!("at {} {line}", frame["address"].as_str().unwrap())
    });
    let print = "python f = gdb.newest_frame(); exec('while f: print(\"at\", hex(f.pc()), f.find_sal().line); f = f.older()')";
    let mut gdb =
        gdb(&["set backtrace past-main", "set debug-file-directory /usr/lib/debug", print]);
    let theirs = gdb.args(["-p", &program.id().to_string()]).run().success().stdout;
    let theirs = theirs.lines().filter(|line| line.starts_with("at "));
    assert_eq!(Vec::from_iter(ours), Vec::from_iter(theirs));
}

#[test]
fn separate_compressed_and_shared_debug_files_give_lines() {
    let scratch = Scratch::new();
    let program = build(&scratch, "threads");
    let split = "cp threads twin && dwz -m shared.debug -M shared.debug threads twin &&
        objcopy --only-keep-debug --compress-debug-sections threads threads.debug &&
        objcopy --strip-all --add-gnu-debuglink=threads.debug threads";
    tool("sh").args(["-c", split]).current_dir(scratch.root()).run().success();
    let shown = stacks_in(&start(&program, &["0"]), "epoll").stdout;
    assert_in_order(&shown, &["#1 ", " main at ", "threads.c:"]);
}

#[test]
fn the_process_loses_no_signal_and_no_wait_even_if_we_are_killed() {
    let scratch = Scratch::new();
    let program = build(&scratch, "threads");
    for arguments in [&["8"][..], &["8", "signals"]] {
        let program = start(&program, arguments);
        stacks_in(&program, if arguments.len() == 1 { "epoll" } else { "read" });
        if arguments.len() == 2 {
            // Each dies at another of its requests, before the kernel has heard that one.
            for count in (1..60).step_by(4) {
                let mut killed = tool("strace");
                killed.args(["-f", "-o/dev/null", "-etrace=ptrace"]);
                killed.arg(format!("-einject=ptrace:signal=KILL:when={count}"));
                let stacks = stacks(&program);
                killed.arg(stacks.get_program()).args(stacks.get_args()).run().status(128 + 9);
            }
        }
        program.finish().success();
    }
}

#[test]
fn a_stopped_process_stays_stopped() {
    let scratch = Scratch::new();
    let program = start(&build(&scratch, "threads"), &["1", "signals"]);
    program.signal(Signal::STOP);
    await_stop(&program);
    assert_in_order(&stacks(&program).run().success().stdout, &["main at"]);
    await_stop(&program);
    program.signal(Signal::CONT);
    program.finish().success();
}

#[test]
fn a_thread_that_will_not_stop_gives_a_partial_answer() {
    let scratch = Scratch::new();
    let source = r#"#include <unistd.h>
        int main(void) { char byte; if (!vfork()) write(1, "running\n", 8), _exit(read(0, &byte, 1)); }"#;
    let program = start(&from_source(&scratch, source, &[]), &[]);
    let shown = stacks(&program).run().status(2);
    assert_in_order(&shown.text(), &["the rest of the stack cannot be read", "would not stop"]);
    program.finish().success();
}

#[test]
fn what_cannot_be_traced_is_named() {
    let shown = jitscope().args(["stacks", "-p", "2147483647"]).run().status(125);
    assert_in_order(&shown.stderr, &["there is no process 2147483647"]);
    let mut traced =
        tool("strace").args(["-o/dev/null", "sh", "-c", "echo pid $$; read line"]).background();
    let shown =
        jitscope().args(["stacks", "-p", traced.await_stdout("pid ").trim()]).run().status(125);
    assert_in_order(&shown.stderr, &[&format!("already traced by process {}", traced.id())]);
}
