//! CREL, which clang writes on request and GNU ld does not read. The same code with RELA is the oracle.

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, tool};

use crate::{in_gdb, run};

#[test]
fn code_exceptions_and_dwarf_are_as_with_rela() {
    let scratch = Scratch::new();
    let source = [fixture("native/uncaught.cpp")];
    scratch.build("clang++", &source, &["-c", "-g"], "plain.o");
    let flags = ["-c", "-g", "-Wa,--crel,--allow-experimental-crel"];
    let compact = scratch.build("clang++", &source, &flags, "compact.o");
    assert!(tool("readelf").arg("-S").arg(compact).run().stdout.contains(".crel.text"));

    let outcome = |arguments: &str| {
        let outcome = run(&scratch, &format!("{arguments} -lstdc++"));
        (outcome.stdout.clone(), outcome.stderr.lines().next().map(str::to_owned))
    };
    let expected = outcome("plain.o");
    assert!(!expected.0.is_empty());
    assert_eq!([outcome("compact.o"), outcome("--lazy compact.o")], [expected.clone(), expected]);
    let text = in_gdb(&scratch, &["break __cxa_throw", "run", "bt"], "compact.o -lstdc++");
    assert_in_order(&text, &["#1 ", "uncaught.cpp:"]);
}
