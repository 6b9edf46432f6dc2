//! Breakpoints in code that cannot be written, which take a debug register.

use jitscope_tests::assert_in_order;

use crate::support::{in_gdb, in_lldb};

#[test]
fn gdb_stops_there_until_the_breakpoint_is_deleted() {
    let start = ["break compiled", "continue", "break *code if calls > 0", "continue"];
    let commands = [&start[..], &["print calls", "delete", "continue"]].concat();
    let shown = in_gdb("shared_code", "", &commands);
    assert_in_order(&shown, &["Breakpoint 2, ", "$1 = 1", "exited normally"]);
}

#[test]
fn lldb_stops_there_until_the_breakpoint_is_deleted() {
    let start = ["b compiled", "continue", "breakpoint set -a code", "continue", "continue"];
    let commands = [&start[..], &["p calls", "breakpoint delete 2", "continue"]].concat();
    let stop = "stop reason = breakpoint 2.1";
    let shown = in_lldb("shared_code", "", &commands);
    assert_in_order(&shown, &[stop, stop, "(int) 1", "exited with status = 0"]);
}

#[test]
fn one_too_many_is_refused_aloud() {
    // No CPU has as many registers.
    let breaks: Vec<_> = (0..17).map(|index| format!("break *code + {}", 4 * index)).collect();
    let breaks: Vec<_> = breaks.iter().map(String::as_str).collect();
    let commands = [&["break compiled", "continue"], &breaks[..], &["continue", "kill"]].concat();
    assert_in_order(&in_gdb("shared_code", "", &commands), &["no debug register is free"]);
}
