//! Output that cannot be written is never lost in silence, and never holds a signal up.

use std::fs::File;
use std::io::Read;

use jitscope_tests::{Run, assert_in_order, tool};
use rustix::io::ioctl_fionread;
use rustix::process::Signal;

use crate::support::{Lab, configured, eventually, exec_here};

#[test]
fn a_full_disk_is_reported() {
    let lab = Lab::tcp();
    for executor in [&exec_here(), &lab.url] {
        for action in ["answer", "flood"] {
            let outcome = lab.shell(r#""$@" >/dev/full"#, &lab.behave(executor, action)).run();
            assert_in_order(&outcome.status(125).stderr, &["standard output was lost", "No space"]);
        }
        lab.shell(r#""$@" 2>/dev/full"#, &lab.behave(executor, "alternate")).run().status(125);
    }
}

#[test]
fn the_commands_own_output_fails_without_a_panic() {
    let lab = Lab::tcp();
    for (line, status) in [
        ("run --stats behave.o -- answer 2>/dev/full", 125),
        ("run absent.o 2>/dev/full", 125),
        ("run --unknown 2>/dev/full", 125),
        ("inspect behave.o --merge merged 2>/dev/full >/dev/null || test $? != 101", 0),
        ("--help >/dev/full", 125),
        ("manual >/dev/full", 125),
        ("completions bash >/dev/full", 125),
    ] {
        lab.shell(&format!(r#""$@" {line}"#), &configured(&lab.scratch)).run().status(status);
    }
    let mut logged = lab.shell(r#""$@" 2>/dev/full"#, &lab.behave("local", "answer"));
    assert_eq!(logged.env("RUST_LOG", "debug").run().success().stdout, "answer 42\n");
}

#[test]
fn a_signal_ends_a_run_whose_reader_has_stalled() {
    let lab = Lab::tcp();
    let finite =
        "int puts(const char *); int main(void) { for (int i = 0; i < 50000; i++) puts(\"yes\"); }";
    lab.scratch.object("finite.c", finite, &[]);
    let mut ended = lab.controller(&lab.url);
    ended.arg("finite.o");
    let runs = [
        (lab.behave(&lab.url, "flood"), Signal::INT),
        (lab.behave(&exec_here(), "flood"), Signal::TERM),
        (lab.behave("spawn", "flood"), Signal::TERM),
        (ended, Signal::TERM),
    ];
    std::thread::scope(|scope| {
        for (number, (command, signal)) in runs.iter().enumerate() {
            let (controller, reader) = stalled(&lab, number, command);
            scope.spawn(move || {
                controller.signal(*signal);
                controller.finish().status(128 + signal.as_raw());
                drop(reader);
            });
        }
    });
}

#[test]
fn a_program_that_outlives_the_signal_loses_nothing() {
    let lab = Lab::tcp();
    let text = "#include <signal.h>\n#include <stdio.h>
        int main(void) { signal(SIGINT, SIG_IGN); for (int i = 0; i < 2000000; i++) puts(\"yes\"); }";
    lab.scratch.object("stubborn.c", text, &[]);
    let (controller, reader) = stalled(&lab, 0, lab.controller(&lab.url).arg("stubborn.o"));
    controller.signal(Signal::INT);
    // Nothing announces that the controller has decided to go on.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let mut output = Vec::new();
    (&reader).read_to_end(&mut output).unwrap();
    controller.finish().success();
    assert_eq!(output.len(), 8_000_000);
}

/// Starts `command` with both its outputs in a pipe that nobody reads, and waits until that is full.
fn stalled(
    lab: &Lab,
    number: usize,
    command: &std::process::Command,
) -> (jitscope_tests::Background, File) {
    let pipe = lab.scratch.path(&format!("pipe{number}"));
    tool("mkfifo").arg(&pipe).run().success();
    let controller = lab.shell(&format!(r#"exec "$@" &>pipe{number}"#), command).background();
    let reader = File::open(pipe).unwrap();
    eventually("the pipe fills", || ioctl_fionread(&reader).unwrap() >= 32 << 10);
    (controller, reader)
}
