//! A crash is reported by signal, address and backtrace, in every executor.

use std::fs;

use jitscope_tests::{Run, assert_in_order, gdb, jitscope_path, tool};

use crate::support::{Lab, configured, source, wrap};

const FULL: [&str; 2] = ["--env", "JITSCOPE_BACKTRACE=full"];

#[test]
fn our_own_frames_are_left_out_unless_asked_for() {
    let lab = Lab::tcp();
    for executor in ["local", "spawn"] {
        let report = lab.controller(executor).arg(source("crash")).run().status(139).stderr;
        let lines: Vec<_> = report.lines().collect();
        let [_, _, _, main, hint] = lines[..] else { panic!("{report}") };
        assert!(main.contains(" in main at ") && hint.contains(FULL[1]), "{report}");
    }
}

#[test]
fn a_bad_store_is_traced_through_jit_and_host_frames() {
    // Under qemu-system the command is a release build.
    let sections = tool("readelf").arg("-SW").arg(jitscope_path()).run().success().stdout;
    let has_lines = sections.contains(".debug_line ");
    let lab = Lab::tcp();
    for executor in lab.all_executors() {
        let mut command = lab.controller(&executor);
        if executor == "local" {
            command.env("JITSCOPE_BACKTRACE", "full");
        } else {
            command.args(FULL);
        }
        let outcome = command.arg(source("crash")).run().status(139);
        assert_in_order(
            &outcome.stderr,
            &[
                "error: the program crashed with SIGSEGV at address 0x0 (nothing is mapped there)\n  #0",
                " in store at ",
                "crash.c:3\n  #1",
                " in middle at ",
                "crash.c:5\n  #2",
                " in main at ",
                "crash.c:6\n",
                " in jitscope_executor::start::start ",
                if has_lines { "start.rs:" } else { "(jitscope+0x" },
                " in _start (jitscope+0x",
            ],
        );
        assert_eq!(outcome.stdout, "");
    }
    lab.assert_serving();
}

#[test]
fn stack_overflow_and_abort_are_reported_everywhere() {
    let lab = Lab::tcp();
    for executor in lab.all_executors() {
        let report = lab.behave(&executor, "overflow").run().status(139).stderr;
        let frames = [
            "(stack overflow)",
            "in recurse at",
            "more of the same",
            "in overflow at",
            "in main at",
        ];
        assert_in_order(&report, &frames);
        assert!(report.lines().count() < 100, "{report}");

        let report = lab.behave(&executor, "give_up").run().status(134).stderr;
        assert_in_order(&report, &["SIGABRT (aborted)", "abort", "in give_up at", "in main at"]);
    }
}

#[test]
fn awkward_crashes_keep_their_backtrace() {
    let lab = Lab::tcp();
    let cases: [(&[&str], i32, &[&str]); 7] = [
        (&["ruin_heap"], 134, &["SIGABRT", "malloc", "in ruin_heap at", "in main at"]),
        (&["call_null"], 139, &["address 0x0", "in ??", "in call_null at", "in main at"]),
        (&["divide"], 136, &["SIGFPE", "division by zero", "in divide at"]),
        (&["crash_in_callback"], 139, &["0x10", "in compare at", "qsort", "in crash_in_callback"]),
        (
            &["crash_in_handler"],
            139,
            &["in on_user_signal at", "<signal handler called>", "in crash_in_handler at"],
        ),
        (&["on_thread", "give_up"], 134, &["in give_up at", "in act_on_thread at"]),
        (
            &["on_thread", "overflow"],
            139,
            &["(stack overflow)", "in recurse at", "in act_on_thread at"],
        ),
    ];
    for (index, (arguments, status, pieces)) in cases.into_iter().enumerate() {
        // Dividing by zero is no fault there.
        if arguments == ["divide"] && cfg!(target_arch = "aarch64") {
            continue;
        }
        let mut command = lab.behave(["spawn", "local"][index % 2], arguments[0]);
        assert_in_order(&command.args(&arguments[1..]).run().status(status).stderr, pieces);
    }
}

#[test]
fn a_stack_overflow_is_reported_on_a_thread_that_a_library_started() {
    let lab = Lab::tcp();
    let text =
        "#include <thread>\nvoid dive() { dive(); }\nint main() { std::thread(dive).join(); }";
    let source = lab.scratch.write("dive.cpp", text);
    let report = lab.controller("local").arg(source).run().status(139).stderr;
    assert_in_order(&report, &["(stack overflow)", "dive", "dive.cpp:2"]);
}

#[test]
fn optimised_code_shows_inlined_calls_and_code_without_dwarf_its_names() {
    let lab = Lab::tcp();
    let text =
        "static void inner(volatile int *p) { *p = 1; }\nint *p;\nint main(void) { inner(p); }\n";
    let source = lab.scratch.write("inline.c", text);
    for (flag, pieces) in [
        ("-g", &["in inner at", "inline.c:1 (inlined)", "in main at", "inline.c:3", "_start"][..]),
        ("-g0", &["in main\n", "_start"]),
    ] {
        let object = lab.scratch.build("gcc", &[&source], &["-c", "-O2", flag], "inline.o");
        assert_in_order(
            &lab.controller("spawn").args(FULL).arg(object).run().status(139).stderr,
            pieces,
        );
    }
}

#[test]
fn a_debugger_still_stops_at_the_fault() {
    let lab = Lab::tcp();
    let mut debugger = gdb(&["run", "backtrace 2"]);
    debugger.arg("--args");
    let text =
        wrap(debugger, configured(&lab.scratch).arg("run").arg(source("crash"))).run().text();
    assert_in_order(&text, &["SIGSEGV", "#0 ", "store (target=0x0)", "#1 ", "middle"]);
    assert!(!text.contains("the program crashed"), "{text}");
}

#[test]
fn the_core_of_a_spawned_executor_starts_at_the_fault() {
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    if pattern.contains(['/', '|']) {
        assert!(std::env::var_os("CI").is_none(), "CI needs a plain core_pattern, not {pattern}");
        return eprintln!("this system sends core files elsewhere: {pattern}");
    }
    let lab = Lab::tcp();
    let mut command = lab.controller("spawn");
    command.args(["--cwd", "cores"]).arg(source("crash"));
    lab.shell(r#"mkdir cores; ulimit -c unlimited; "$@""#, &command).run().status(139);
    let core = fs::read_dir(lab.scratch.path("cores")).unwrap().next().unwrap().unwrap().path();
    let text = gdb(&["backtrace 2"]).arg(jitscope_path()).arg(core).run().text();
    assert_in_order(&text, &["SIGSEGV", "#0 ", "store (target=0x0)", "#1 ", "middle"]);
}

#[test]
fn the_library_installs_no_handler() {
    let caught = || crate::support::status(std::process::id(), "SigCgt").unwrap();
    let (lab, before) = (Lab::tcp(), caught());
    // SAFETY: the session runs no code.
    #[allow(unsafe_code)]
    let _local = unsafe { jitscope::in_process() };
    let _remote = (lab.session(), jitscope::Remote::spawn(jitscope_path()).connect().unwrap());
    // glibc has handlers of its own above the standard signals.
    let standard = |mask: String| u64::from_str_radix(&mask, 16).unwrap() & 0x7fff_ffff;
    assert_eq!(standard(caught()), standard(before));
}
