//! Objects from rustc, with the standard library as a shared object.

use std::path::PathBuf;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, tool};

use crate::{command, in_gdb, in_lldb};

/// Compiles the Rust fixture to `panics.o`, and returns the library that it needs.
pub(crate) fn compile(scratch: &Scratch) -> PathBuf {
    let flags = ["-g", "--edition=2024", "--emit=obj", "-Cprefer-dynamic"];
    scratch.build("rustc", &[fixture("run/panics.rs")], &flags, "panics.o");
    let folder = tool("rustc").args(["--print", "target-libdir"]).run().success().stdout;
    let mut files = std::fs::read_dir(folder.trim()).unwrap().map(|file| file.unwrap());
    let is_std = |name: &str| name.starts_with("libstd-") && name.ends_with(".so");
    files.find(|file| is_std(&file.file_name().to_string_lossy())).unwrap().path()
}

#[test]
fn a_program_prints_catches_a_panic_and_stops_at_a_breakpoint() {
    let scratch = Scratch::new();
    let arguments = format!("panics.o {} -- word", compile(&scratch).display());
    for executor in ["local", "spawn"] {
        let mut program = command(&scratch, &["--executor", executor]);
        let outcome = program.args(arguments.split(' ')).env("RUST_BACKTRACE", "0").run().status(4);
        assert_eq!(outcome.stdout, "{4: \"word\"} 7\ndropped while unwinding\ncaught: true\n");
        assert_in_order(&outcome.stderr, &["thread 'main'", "panics.rs:15", "divide by zero"]);
    }
    let text = in_gdb(&scratch, &["break panics.rs:15", "run", "backtrace"], &arguments);
    assert_in_order(&text, &["panics::divide (dividend=84, divisor=0)", "panics::main ()"]);
    let text = in_lldb(&scratch, &["breakpoint set -f panics.rs -l 15", "run", "bt"], &arguments);
    assert_in_order(&text, &["dividend=84, divisor=0) at panics.rs:15", "panics::main"]);
}
