//! The example: a language compiled by Cranelift, stepped by the lines of its own source.

use std::path::Path;
use std::process::Command;

use jitscope_tests::{Run, assert_in_order, cargo, workspace};

use crate::support::{BUILD_LIMIT, in_gdb, in_lldb};

#[test]
fn both_debuggers_step_through_the_example() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut build = cargo();
    build.args(["build", "--locked", "--manifest-path=examples/cranelift/Cargo.toml"]);
    build.arg("--target-dir").arg(target).run_within(BUILD_LIMIT).success();
    let calc = target.join("debug/calc");
    let source = workspace().join("examples/cranelift/squares.calc");
    assert_eq!(Command::new(&calc).arg(source).run().success().text(), "main(3) = 14\n");

    let commands = |locals, clear| {
        ["b squares.calc:9", "run", "step", "next", locals, "bt", "finish", "next", clear, "c"]
    };
    let text = in_gdb(&commands("info locals", "delete"), &[&calc]);
    assert_in_order(&text, &["total = total + square(n)", "square (x=3)", "2\t    result = x * x"]);
    assert_in_order(&text, &["3\t    return result", "result = 9", "#1 ", "main (n=3)", "calc:9"]);
    assert_in_order(&text, &["#2 ", "calc::run", "$1 = 9", "10\t        n = n - 1", "= 14"]);

    let text = in_lldb(&commands("v", "breakpoint delete -f"), &[&calc]);
    assert_in_order(&text, &["total = total + square(n)", "square(x=3) at squares.calc:2"]);
    assert_in_order(&text, &["calc:3", "result = 9", "#1", "main(n=3) at squares.calc:9"]);
    assert_in_order(&text, &["#2", "calc::run", "$0 = 9", "squares.calc:10", "= 14"]);
}
