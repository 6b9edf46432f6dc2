//! Breakpoints and stepping while code comes and goes.

use jitscope_tests::{Scratch, assert_in_order};

use crate::support::{in_gdb, in_lldb, scenarios};

/// Every call that the host counted was a stop that showed the function's name and argument.
#[track_caller]
fn assert_every_hit(text: &str, stop: impl Fn(u32, u32) -> String) {
    let calls = text.lines().find_map(|line| line.trim().strip_prefix("calls ")?.parse().ok());
    let calls: u32 = calls.unwrap_or_else(|| panic!("{text}"));
    assert!(calls >= 20, "{text}");
    let stops: Vec<_> = (0..calls).map(|call| stop(call % 2 * 5, call)).collect();
    assert_in_order(text, &stops.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_busy_thread_misses_no_breakpoint_in_gdb() {
    let scratch = Scratch::new();
    let script = "break toy_0\nbreak toy_5\ncommands 1 2\ninfo symbol $pc\ncontinue\nend\nrun\n";
    let source = format!("source {}", scratch.write("script", script).display());
    let host = scenarios();
    for scenario in ["hot_adding", "hot_replacing"] {
        let text = in_gdb(&[&source], &[&host, &scenario]);
        assert_every_hit(&text, |slot, n| format!("toy_{slot} (n={n}) at toy_{slot}.toy:2"));
        assert!(!text.contains("No symbol matches"), "{text}");
    }
}

#[test]
fn a_busy_thread_misses_no_breakpoint_in_lldb() {
    let host = scenarios();
    let stop = "breakpoint set -n toy_0 -n toy_5 --auto-continue true -C 'frame info'";
    for scenario in ["hot_adding", "hot_replacing"] {
        let text = in_lldb(&[stop, "run"], &[&host, &scenario]);
        assert_every_hit(&text, |slot, n| format!("`toy_{slot}(n={n}) at toy_{slot}.toy:2"));
    }
}

#[test]
fn a_busy_threads_backtrace_keeps_its_names_while_code_is_added() {
    let scratch = Scratch::new();
    let script = "break identity\ncommands\nframe 1\ncontinue\nend\nrun\n";
    let source = format!("source {}", scratch.write("script", script).display());
    let text = in_gdb(&[&source], &[&scenarios(), &"hot_adding"]);
    assert_every_hit(&text, |slot, n| format!("toy_{slot} (n={n}) at toy_{slot}.toy:3"));

    let stop = "breakpoint set -n identity --auto-continue true -C 'thread backtrace -c 2'";
    let text = in_lldb(&[stop, "run"], &[&scenarios(), &"hot_adding"]);
    assert_every_hit(&text, |slot, n| format!("`toy_{slot}(n={n}) at toy_{slot}.toy:3"));
}

#[test]
fn a_condition_in_gdb_survives_new_code() {
    let commands = ["break toy_5 if n < 0", "run", "info breakpoints"];
    let text = in_gdb(&commands, &[&scenarios(), &"hot_adding"]);
    assert_in_order(&text, &["exited normally", "stop only if n < 0"]);
}

#[test]
fn next_over_a_call_that_adds_code_lands_on_the_next_line() {
    let host = scenarios();
    let commands = ["b toy_0.toy:3", "run", "next", "frame"];
    let text = in_gdb(&commands, &[&host, &"step_over"]);
    assert_in_order(&text, &["#0  toy_0 (n=20) at toy_0.toy:4"]);
    // A one-shot breakpoint has gone by then, which leaves only lldb's own for the step.
    let commands = ["breakpoint set -o true -f toy_0.toy -l 3", "run", "next"];
    let text = in_lldb(&commands, &[&host, &"step_over"]);
    assert_in_order(&text, &["stop reason = step over", "toy_0(n=20) at toy_0.toy:4"]);
}

#[test]
fn an_unloaded_function_is_forgotten_and_its_successor_and_neighbour_are_hit() {
    let host = scenarios();
    let commands =
        |lookup| ["b toy_128", "b toy_256", "b checkpoint", "run", "c", lookup, "c", "c", "c"];

    let text = in_gdb(&commands("info symbol slots+4096"), &[&host, &"redefine"]);
    assert_in_order(&text, &["toy_128 (n=1)", "No symbol matches", "toy_128 (n=2)"]);
    assert_in_order(&text, &["toy_128 (n=3)", "toy_256 (n=4)"]);

    let text = in_lldb(&commands("image lookup -r -n ^toy_"), &[&host, &"redefine"]);
    assert_in_order(&text, &["toy_128(n=1)", "toy_128(n=2)", "toy_128(n=3)", "toy_256(n=4)"]);
    let known = text.lines().filter(|line| line.contains("Summary:"));
    let known: String = known.collect();
    assert!(known.contains("`toy_256") && !known.contains("`toy_128"), "{text}");
}
