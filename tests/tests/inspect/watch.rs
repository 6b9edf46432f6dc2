//! `jitscope inspect --watch`.

use std::fs;
use std::process::Command;

use jitscope_tests::{Background, Run, Scratch, assert_in_order, jitscope};
use rustix::process::Signal;
use serde_json::Value;

use crate::subjects::{self, waiting_host};
use crate::{items, text};

fn watch(host: &Background, arguments: &[&str]) -> Background {
    let mut command = jitscope();
    command.args(["inspect", "--watch", "--pid", &host.id().to_string()]).args(arguments);
    let mut watcher = command.background();
    watcher.await_stdout(if arguments.contains(&"--json") { "\"ready\"" } else { "watching" });
    watcher
}

/// Each event in a few words.
fn events(watcher: Background) -> Vec<String> {
    let output = watcher.finish().success().stdout;
    let describe = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        let image = &event["image"];
        match text(&event["event"]) {
            "load" if image["kind"] == "jit" => {
                format!("load {} {}", image["id"], text(&items(&image["functions"])[0]["name"]))
            }
            "load" => format!("load {} {}", image["id"], text(&image["gpu"])),
            "unload" => format!("unload {}", event["id"]),
            name @ ("start" | "stop") => format!("{name} {}", text(&event["runtime"])),
            name => name.to_owned(),
        }
    };
    output.lines().map(describe).collect()
}

#[test]
fn entries_are_followed_through_dlopen_and_extracted_however_briefly_they_live() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script = "append first register wait engine ./engine.so \
                  prepend second prepend third register unregister close call";
    let host = waiting_host(&scratch, script);
    let watcher = watch(&host, &["--json", "--extract", scratch.path("out").to_str().unwrap()]);
    assert!(host.finish().success().stdout.ends_with("value 3\n"));
    let expected =
        ["load 1 first", "ready", "load 2 third", "load 3 second", "unload 2", "unload 3", "exit"];
    assert_eq!(events(watcher), expected);
    assert!(
        fs::read(scratch.path("out/2.elf")).unwrap() == fs::read(scratch.path("third")).unwrap()
    );
}

#[test]
fn an_interrupted_watch_leaves_the_process_unharmed() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    for signal in [Signal::INT, Signal::TERM] {
        let script =
            "wait append first register wait engine ./engine.so append second register call";
        let mut host = waiting_host(&scratch, script);
        let watcher = watch(&host, &[]);
        host.send("\n");
        host.await_stdout("waiting");
        watcher.signal(signal);
        assert_in_order(&watcher.finish().success().stdout, &["loaded 1: JIT entry", "first"]);
        assert!(host.finish().success().stdout.ends_with("value 2\n"));
    }
}

#[test]
fn a_killed_watch_leaves_the_process_unharmed() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "wait engine ./engine.so append first register call");
    let watcher = watch(&host, &[]);
    watcher.signal(Signal::KILL);
    // Its streams close when the tracer has gone too.
    watcher.finish().status(128 + libc::SIGKILL);
    assert!(host.finish().success().stdout.ends_with("value 1\n"));
}

#[test]
fn the_process_gets_its_signals_and_is_followed_through_exec() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let script = "append first register wait exec ./jit_host append second register abort";
    let host = waiting_host(&scratch, script);
    let watcher = watch(&host, &["--json"]);
    host.finish().status(128 + libc::SIGABRT);
    assert_eq!(events(watcher), ["load 1 first", "ready", "unload 1", "load 2 second", "exit"]);
}

#[test]
fn rocm_is_followed_from_before_it_starts_and_from_midway() {
    let scratch = Scratch::new();
    let code_object = subjects::code_object(&scratch, "saxpy.hsaco");
    let program = subjects::rocm_host(&scratch);
    for (step, beginning) in [
        ("waiting to start", ["ready", "start rocm", "load 1 gfx90a", "load 2 gfx90a"]),
        ("waiting at both", ["start rocm", "load 1 gfx90a", "load 2 gfx90a", "ready"]),
    ] {
        let mut host = Command::new(&program).arg(&code_object).arg("wait").background();
        if step != "waiting to start" {
            host.send("\n");
        }
        host.await_stdout(step);
        let watcher = watch(&host, &["--json"]);
        host.finish().success();
        assert_eq!(
            events(watcher),
            [beginning, ["unload 1", "unload 2", "stop rocm", "exit"]].concat()
        );
    }
}
