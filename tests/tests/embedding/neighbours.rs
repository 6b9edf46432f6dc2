//! Unloading a function while a debugger is busy with another in the same entry.

use std::path::PathBuf;

use jitscope_tests::{Scratch, assert_in_order};

use crate::support::{Linkage, c_host, in_gdb, in_lldb, input, scenarios};

fn host(scratch: &Scratch) -> PathBuf {
    c_host(scratch, &input("neighbours.c"), Linkage::Shared, &[])
}

#[test]
fn next_and_finish_in_lldb_stop_where_they_should() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    // A one-shot breakpoint has gone by then, which leaves only lldb's own for the step.
    let commands = ["breakpoint set -o true -f toy_0.toy -l 3", "run", "next"];
    let text = in_lldb(&commands, &[&host, &"waits"]);
    assert_in_order(&text, &["stop reason = step over", "toy_0(n=20) at toy_0.toy:4"]);
    let text = in_lldb(&["b unload_and_forget", "run", "finish"], &[&host, &"reuses"]);
    assert_in_order(&text, &["stop reason = step out", "toy_0(n=20) at toy_0.toy:4"]);
}

#[test]
fn a_condition_in_gdb_is_met_with_no_freed_memory() {
    let commands = ["break toy_5 if n < 0", "run", "info breakpoints"];
    let text = in_gdb(&commands, &[&scenarios(), &"hot_unloading"]);
    assert_in_order(&text, &["exited normally", "stop only if n < 0"]);
    assert!(!text.contains("Error in testing"), "{text}");
}

#[test]
fn memory_is_held_until_the_breakpoint_and_the_description_have_gone() {
    let scratch = Scratch::new();
    let (name, released) = ("info symbol slots + 5 * 32", "print is_released");
    let commands =
        ["b toy_0", "b checkpoint", "run", "c", name, released, "delete 1", "c", name, released];
    let text = in_gdb(&commands, &[&host(&scratch), &"waits"]);
    let expected = ["toy_5 in section", "$1 = false", "No symbol matches", "$2 = true"];
    assert_in_order(&text, &expected);
}

#[test]
fn code_that_takes_the_place_at_once_is_hit_and_so_is_its_neighbour() {
    let scratch = Scratch::new();
    let (host, commands) = (host(&scratch), ["b toy_0", "b successor", "run", "c", "c"]);
    let text = in_gdb(&commands, &[&host, &"reuses"]);
    assert_in_order(&text, &["toy_0 (n=20)", "successor (n=30)", "toy_0 (n=40)"]);
    let text = in_lldb(&commands, &[&host, &"reuses"]);
    assert_in_order(&text, &["toy_0(n=20)", "successor(n=30)", "toy_0(n=40)"]);
}

const CHANGES: [&str; 4] = ["unloads", "replaces", "fills", "replaces on another thread"];

#[test]
fn finish_and_watch_in_gdb_outlast_a_change_to_their_entry() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    for change in CHANGES {
        for (command, outcome) in
            [("finish", "Value returned is $1 = 42"), ("watch next", "deleted because")]
        {
            let enter =
                ["tbreak checkpoint", "run", "up", "tbreak *first", "continue", "next", "next"];
            let then = ["continue"].repeat(usize::from(command != "finish"));
            let commands =
                [&enter[..], &[command], &then, &["break successor", "continue"]].concat();
            let text = in_gdb(&commands, &[&host, &"steps", &change]);
            let end = if change == "unloads" { "exited normally" } else { "successor (n=30)" };
            assert_in_order(&text, &["toy_0.toy", outcome, end]);
        }
    }
}

#[test]
fn next_in_lldb_outlasts_a_change_to_its_entry() {
    let scratch = Scratch::new();
    let host = host(&scratch);
    for change in CHANGES {
        let commands =
            ["breakpoint set -o true -f toy_0.toy -l 3", "run", "next", "b successor", "c"];
        let text = in_lldb(&commands, &[&host, &"steps", &change]);
        let end = if change == "unloads" { "status = 0" } else { "successor(n=30)" };
        assert_in_order(&text, &["stop reason = step over", "toy_0(n=20) at toy_0.toy:4", end]);
    }
}
