//! Backtraces through code that only a perf map describes, and breakpoints in it by name.

use std::fs;
use std::path::PathBuf;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, jitscope, lldb, tool};

use crate::support::wrapped;

/// The calls of perf_frames.c, outermost first, with what a user would type for each.
const CALLS: [(&str, Option<&str>); 9] = [
    ("main", None),
    ("py::Parser.feed:/a.py", Some("Parser.feed")),
    ("long app.Hot.spin(long)", Some("Hot.spin")),
    ("instance int64 [a] App.Cold::Spin(int64)[QuickJitted]", Some("App.Cold.Spin")),
    ("JS:*add /a.js:1:2", Some("add")),
    ("$global::process_main", None),
    ("$lists:map/2", Some("lists.map")),
    ("[JIT] fib@a.rb:2", Some("fib")),
    ("leaf", None),
];

/// How many instructions of JIT code the program runs.
const INSTRUCTIONS: usize = 57;

fn build(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[fixture("wrappers/perf_frames.c")], &["-g"], "perf_frames")
}

/// For each backtrace in a transcript, the places in [`CALLS`] of its frames as far as `main`.
fn backtraces(transcript: &str) -> Vec<Vec<usize>> {
    let place = |line: &str| {
        // Ruby's entry and exit are part of the same frame as its block.
        let line = line.replace("ruby's", CALLS[7].0);
        let place = CALLS.iter().rposition(|(name, _)| line.contains(name));
        place.unwrap_or_else(|| panic!("{line} is no frame of the program's:\n{transcript}"))
    };
    let frames = |text: &str| {
        let is_frame = |line: &&str| line.starts_with('#') || line.contains("frame #");
        let mut places = text.lines().filter(is_frame).map(place);
        let mut inner: Vec<_> = places.by_ref().take_while(|&place| place > 0).collect();
        assert!(text.contains("main (") || text.contains("`main("), "{text}");
        inner.push(0);
        inner
    };
    transcript.split("BACKTRACE").skip(1).map(frames).collect()
}

/// The depth of each backtrace, none of which may skip or double a frame.
#[track_caller]
fn depths(transcript: &str) -> Vec<usize> {
    let depth = |frames: Vec<usize>| {
        assert!(frames.iter().copied().eq((0..frames.len()).rev()), "{frames:?} in\n{transcript}");
        frames[0]
    };
    backtraces(transcript).into_iter().map(depth).collect()
}

/// Runs `rounds` of commands from where the code has been compiled, with a backtrace after each.
fn transcripts(set_up: [&[String]; 2], rounds: &[&str]) -> [String; 2] {
    let scratch = Scratch::new();
    let program = build(&scratch);
    let commands = |set_up: &[String], mark: &str, end: [&str; 2]| {
        let rounds = rounds.iter().flat_map(|round| [round, mark, "bt"]);
        let start = ["b compiled", "run"].into_iter().chain(set_up.iter().map(String::as_str));
        start.chain(rounds).chain(end).map(String::from).collect::<Vec<_>>()
    };
    let run = |debugger: fn(&[&str]) -> std::process::Command, commands: Vec<String>| {
        let commands: Vec<_> = commands.iter().map(String::as_str).collect();
        wrapped(debugger(&commands).arg(&program)).run().success().stdout
    };
    [
        run(gdb, commands(set_up[0], "echo BACKTRACE\\n", ["delete", "continue"])),
        run(lldb, commands(set_up[1], "script 'BACK' + 'TRACE'", ["br delete -f", "continue"])),
    ]
}

#[test]
fn every_instruction_has_each_of_its_callers_once() {
    let set_up = ["b Parser.feed", "continue"].map(String::from);
    for transcript in transcripts([&set_up; 2], &["stepi"; INSTRUCTIONS]) {
        let mut depths = depths(&transcript);
        depths.dedup();
        assert_eq!(depths, [1, 2, 3, 4, 5, 6, 7, 8, 7, 6, 5, 4, 3, 2, 1, 0], "{transcript}");
    }
}

#[test]
fn a_breakpoint_takes_the_name_that_the_language_has_and_frames_keep_the_records() {
    let names = CALLS.iter().filter_map(|(_, typed)| *typed);
    let set_up = ["break", "breakpoint set -n"]
        .map(|command| Vec::from_iter(names.clone().map(|name| format!("{command} {name}"))));
    for transcript in transcripts([&set_up[0], &set_up[1]], &["continue"; 6]) {
        assert_eq!(depths(&transcript), [1, 2, 3, 4, 6, 7], "{transcript}");
        // A second one for `add` would be in its bytecode.
        assert!(!transcript.contains("2 locations"), "{transcript}");
    }
}

#[test]
fn finish_returns_through_a_switch_of_stacks() {
    let in_gdb = ["b fib", "continue"].map(String::from);
    // lldb 19 runs on if it must first pass a breakpoint, also in native code that switches stacks.
    let in_lldb = ["b fib", "continue", "br disable"].map(String::from);
    for transcript in transcripts([&in_gdb, &in_lldb], &["finish"; 4]) {
        assert_eq!(depths(&transcript), [6, 5, 4, 3], "{transcript}");
    }
}

#[test]
fn a_crash_report_has_every_frame() {
    let mut run = jitscope();
    let mut run =
        run.arg("run").arg(fixture("wrappers/perf_frames.c")).args(["--", "crash"]).background();
    let map = run.await_stderr("map ");
    let report = run.finish().status(139).stderr;
    fs::remove_file(map).unwrap();
    assert_in_order(&report, &Vec::from_iter(CALLS.iter().rev().map(|(name, _)| *name)));
}

/// gdb's backtrace of `script`, which aborts.
fn node_backtrace(script: &str, flags: &[&str]) -> String {
    let scratch = Scratch::new();
    let remove = "python import os; os.remove(f'/tmp/perf-{gdb.selected_inferior().pid}.map')";
    let mut gdb = gdb(&["run", "bt 30", remove]);
    gdb.arg("--args").arg(tool("node").get_program()).args(flags).current_dir(scratch.root());
    gdb.args(["--perf-basic-prof", "--interpreted-frames-native-stack"]);
    wrapped(gdb.arg(scratch.write("main.js", script))).run().success().stdout
}

#[test]
fn a_backtrace_passes_a_frame_that_v8_has_deoptimised() {
    let script = "function inner(x) { if (x < 0) process.abort(); return x + 1; }
        function middle(x) { return inner(x) * 2; }
        function outer(x) { return middle(x); }
        %NeverOptimizeFunction(outer);
        %PrepareFunctionForOptimization(inner); %PrepareFunctionForOptimization(middle);
        outer(1); outer(2); %OptimizeFunctionOnNextCall(middle); outer(3); outer(-1);";
    let shown = node_backtrace(script, &["--allow-natives-syntax"]);
    let line_of = |name| shown.lines().position(|line| line.contains(name)).expect(&shown);
    assert_eq!(line_of("outer /") - line_of("inner /"), 2, "{shown}");
}

#[test]
fn v8s_builtins_are_named_where_it_has_mapped_them_again() {
    let script = "function add(x) { return x + 1; } add({ valueOf() { process.abort(); } });";
    let shown = node_backtrace(script, &["--always-sparkplug"]);
    assert_in_order(&shown, &["JS:^valueOf", "_Baseline ()", "JS:^add"]);
    // Only a stripped library's own frames go without names.
    assert!(!shown.lines().any(|line| line.ends_with("?? ()")), "{shown}");
    assert!(!shown.contains("MemoryChunk"), "V8's log is in the output:\n{shown}");
}
