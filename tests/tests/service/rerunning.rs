//! `run` in the debugger of `--debug` starts the program afresh, with the breakpoints as they were.

use jitscope_tests::{Run, Scratch, TcpExecutor, assert_in_order, gdb, jitscope, lldb};

use crate::debugging::debug;

const PROGRAM: &str = "int turns;\nint main(void) {\n    turns++;\n    return turns + 3;\n}\n";

#[test]
fn both_debuggers_run_again_from_a_stop_and_after_the_end() {
    let scratch = Scratch::new();
    let object = scratch.object("main.c", PROGRAM, &[]);
    let listener = TcpExecutor::start_stripped();
    let gdb = gdb(&[
        "break main",
        "run",
        "next",
        "print turns",
        "run",
        "print turns",
        "continue",
        "run",
        "continue",
    ]);
    let gdb_says = ["main.c:3", "$1 = 1", "main.c:3", "$2 = 0", "code 04", "main.c:3", "code 04"];
    let lldb =
        lldb(&["b main", "run", "next", "p turns", "run", "p turns", "continue", "r", "continue"]);
    let lldb_says =
        ["main.c:3", "(int) 1", "main.c:3", "(int) 0", "status = 4", "main.c:3", "status = 4"];
    for place in [&[][..], &listener.options()] {
        for (options, says) in [(debug("gdb", &gdb), gdb_says), (debug("lldb", &lldb), lldb_says)] {
            let outcome = jitscope().arg("run").args(place).args(options).arg(&object).run();
            assert_in_order(&outcome.status(4).stdout, &says);
        }
    }
}
