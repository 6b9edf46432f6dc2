//! Cranelift's adapter: the guide's engine, and the two-tier example, stepped by their own lines.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, built, workspace};

use crate::support::{assert_verified, blocks, dump_entries, entries, in_gdb, in_lldb, rust_host};

fn calc() -> PathBuf {
    built("debug/calc")
}

#[test]
fn three_lines_give_the_guides_engine_lines_and_variables() {
    let (scratch, [source]) = (Scratch::new(), blocks("cranelift", "rust").try_into().unwrap());
    let is_ours =
        |line: &&str| ["jitscope", "DebugModule", "describe"].iter().any(|it| line.contains(it));
    assert_eq!(source.lines().filter(is_ours).count(), 3);
    #[rustfmt::skip]
    let crates = [
        "cranelift_codegen", "cranelift_frontend", "cranelift_jit", "cranelift_module",
        "jitscope_cranelift",
    ];
    let engine = rust_host(&scratch, &source, "cranelift.json", &crates);
    assert_eq!(Command::new(&engine).run().success().text(), "27\n");

    let commands = ["b cube", "run", "bt", "next", "p square", "c"];
    let text = in_gdb(&commands, &[&engine]);
    assert_in_order(&text, &["#0  cube (n=3) at cube.calc:2", "block::main", "$1 = 9", "27"]);
    let text = in_lldb(&commands, &[&engine]);
    assert_in_order(&text, &["cube(n=3) at cube.calc:2", "block::main", "cube.calc:3", ") 9"]);
}

#[test]
fn both_debuggers_step_through_the_example() {
    let calc = calc();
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

#[test]
fn both_debuggers_follow_a_hot_function_into_its_optimised_code() {
    let (calc, scratch) = (calc(), Scratch::new());
    let source = workspace().join("examples/cranelift/hot.calc");
    let total: i64 = (1..=15).map(|n| (n + 1) * (n + 1) + 10 + n).sum();
    let output = format!("main(3) = {total}\n");
    assert_eq!(Command::new(&calc).arg(&source).run().success().text(), output);

    // `n` counts down from 15, so this is the eleventh call. By the call of `triangle`, `n` has
    // moved out of the register that passes arguments.
    let dump = dump_entries(scratch.root());
    #[rustfmt::skip]
    let commands = [
        "b hot.calc:18 if n == 5", "run", &dump, "p &n", "b square", "c", "bt", "info frame", "up",
        "info locals", "b triangle", "c", "bt", "delete", "c",
    ];
    let text = in_gdb(&commands, &[&calc, &source]);
    assert_in_order(&text, &["score (n=5)", "#0  square (x=6)", "hot.calc:4", "#1  score (n=5)"]);
    assert_in_order(&text, &["hot.calc:20", "#2 ", "main (n=5)", "inlined into frame 1"]);
    assert_in_order(&text, &["\"corner\"", "corner = {x = 5, y = 6}", "#0  triangle (n=4)"]);
    assert_in_order(&text, &["#0  triangle", "score (n=5)", "hot.calc:21", &output]);
    assert_in_order(&text, &["which is in register $rdi"]);
    assert_verified(&entries(scratch.root()));

    #[rustfmt::skip]
    let commands = [
        "b hot.calc:18", "breakpoint modify -c 'n == 5'", "run", "image lookup -va $pc", "b square",
        "c", "bt", "up", "v", "b triangle", "c", "bt", "breakpoint delete -f", "c",
    ];
    let text = in_lldb(&commands, &[&calc, &source]);
    assert_in_order(&text, &["-> DW_OP_regx RDI", "square(x=6) at hot.calc:4:5 [inlined]"]);
    assert_in_order(&text, &["score(n=5) at hot.calc:20:12", "\"corner\"", "(x = 5, y = 6)"]);
    assert_in_order(&text, &["triangle(n=4)", "score(n=5) at hot.calc:21", "main(n=5)"]);
    assert!(text.contains(output.trim_end()), "{text}");
}
