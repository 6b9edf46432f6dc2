//! Building `operations.c` against an optimised C library, and reading its samples.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use jitscope_tests::{Run, Scratch, workspace};

use super::samples::Samples;
use crate::JITSCOPE;

const LIMIT: Duration = Duration::from_secs(3600);

pub(super) fn build(scratch: &Scratch) -> PathBuf {
    let mut install = Command::new(workspace().join("capi/install"));
    install.arg(scratch.root()).env("CARGO", env!("CARGO")).run_within(LIMIT).success();
    let source = workspace().join("jitscope/benches/ratios/session/operations.c");
    let flags =
        ["-O2", "-Wall", "-pthread", "-Iinclude", "-Llib", "-ljitscope", "-Wl,-rpath,$ORIGIN/lib"];
    scratch.build("cc", &[source], &flags, "host")
}

pub(super) fn run(host: &Path, executor: &str, key: &Path, rounds: usize) -> Samples {
    let mut command = Command::new(host);
    command.arg(executor).arg(key).arg(JITSCOPE).arg(rounds.to_string());
    let mut samples = Samples::default();
    for line in command.run_within(LIMIT).success().stdout.lines() {
        let [name, nanoseconds, round_trips] = Vec::from_iter(line.split('\t')).try_into().unwrap();
        let time = Duration::from_nanos(nanoseconds.parse().unwrap());
        samples.add(name, time, round_trips.parse().unwrap());
    }
    samples
}
