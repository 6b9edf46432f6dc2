//! gdb in all-stop mode.

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope_path};

use crate::cpu::CPU;
use crate::support::{Server, in_gdb, jitted_object, program, text};

#[test]
fn breaks_steps_watches_and_calls() {
    let commands = [
        "tbreak add",
        "continue",
        "backtrace",
        "print twice(21)",
        "next",
        "finish",
        "watch total",
        "continue",
        "delete",
        "rwatch total",
        "continue",
        "delete",
        "hbreak add if amount == 5",
        "continue",
        "print own",
        "set var amount = 50",
        "continue",
    ];
    assert_in_order(
        &in_gdb("sum", "it's $HOME *", &commands),
        &[
            "add (amount=1)",
            "in main (count=2",
            "= 42",
            "return total;",
            "Value returned is $2 = 1",
            "Old value = 1\nNew value = 3",
            "Value = 3",
            "add (amount=5)",
            "$3 = 7",
            "exited with code 074",
            "total 60 for it's $HOME *",
        ],
    );
}

#[test]
fn debugs_code_under_jitscope_run() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&jitscope_path(), &"run", &jitted_object(&scratch)]);
    let commands =
        ["break jitted", "continue", "backtrace 2", "delete", "print jitted(30)", "continue"];
    assert_in_order(
        &server.gdb(&commands).success().text(),
        &["jitted (value=21) at", "jitted.c:2", "in main () at", "= 10", "exited with code 01"],
    );
}

/// Each false hit is stepped over in the server, with the other threads in the way.
#[test]
fn a_conditional_breakpoint_misses_no_thread() {
    let commands = [
        "set breakpoint condition-evaluation target",
        "break visit if round % 50 == 7",
        "ignore 1 1000",
        "continue",
        "info breakpoints",
    ];
    let text = in_gdb("crowd", "", &commands);
    assert_in_order(&text, &["exited normally", "already hit 8 times", "400 calls"]);
}

#[test]
fn each_thread_has_its_own_variables_and_is_watched() {
    let commands = [
        "break work",
        "continue",
        "delete",
        "watch calls if calls > 100",
        "continue",
        "print own >= 100",
        "thread 1",
        "print own",
    ];
    let text = in_gdb("crowd", "", &commands);
    assert_in_order(&text, &["New value = 10", "$1 = 1", "$2 = 0"]);
}

/// A signal that arrived during a step-over would bring the thread to the breakpoint twice.
#[test]
fn prints_in_the_server_once_for_each_call_under_a_rain_of_signals() {
    let commands = ["set dprintf-style agent", r#"dprintf visit,"round %03d\n",round"#, "continue"];
    let text = in_gdb("crowd", "timer", &commands);
    for round in 0..100 {
        assert_eq!(text.matches(&format!("round {round:03}\n")).count(), 4, "{text}");
    }
}

#[test]
fn reports_and_delivers_a_real_time_signal() {
    let commands = ["continue", "print $_siginfo.si_signo", "continue"];
    let text = in_gdb("events", "real-time", &commands);
    assert_in_order(&text, &["received signal SIG39", "= 39", "exited with code 05"]);
}

#[test]
fn catches_system_calls() {
    let commands = ["catch syscall exit_group write", "continue", "continue", "continue"];
    let stops =
        ["call to syscall write", "returned from syscall write", "call to syscall exit_group"];
    assert_in_order(&in_gdb("sum", "", &commands), &stops);
}

#[test]
fn follows_exec_from_a_thread() {
    let text = in_gdb("events", "exec-in-thread", &["break marker", "continue", "continue"]);
    assert_in_order(&text, &["is executing new program", "marker ()", "exited normally"]);
}

#[test]
fn goes_on_after_the_first_thread_has_exited() {
    let commands = ["break marker", "continue", "info threads", "info sharedlibrary", "continue"];
    let text = in_gdb("events", "leader-exits", &commands);
    assert_in_order(&text, &["* 2 ", r#""a<b&"c}#" marker ()"#, "libc.so", "exited with code 04"]);
}

#[test]
fn a_detached_child_inherits_no_breakpoint() {
    for call in ["fork", "vfork"] {
        let text = in_gdb("events", call, &["break marker", "continue", "continue"]);
        assert_in_order(&text, &["Detaching after", "marker ()", "exited with code 06"]);
    }
}

#[test]
fn a_clone_that_shares_memory_is_a_thread() {
    let text = in_gdb("events", "clone", &["break marker", "continue", "continue", "continue"]);
    assert_in_order(&text, &["Thread 2 ", "marker ()", "Thread 1 ", "marker ()", "code 03"]);
}

#[test]
fn a_false_condition_silences_a_trap_of_the_programs_own() {
    let text = in_gdb("events", "trap", &["break *own_trap if 0", "continue"]);
    assert_in_order(&text, &["exited normally"]);
}

#[test]
fn follows_a_child() {
    for call in ["fork", "vfork"] {
        let commands = ["set follow-fork-mode child", "break marker", "continue", "continue"];
        let text = in_gdb("events", call, &commands);
        assert_in_order(&text, &["Thread 2.1", "marker ()", "[Inferior 2", "exited with code 06"]);
    }
}

#[test]
fn reads_and_writes_the_upper_half_of_a_vector() {
    let [lanes, values, last] = CPU.lanes;
    let commands =
        ["continue", &format!("print {lanes}"), &format!("set {lanes}{last} = 9"), "continue"];
    let text = in_gdb("events", "vectors", &commands);
    assert_in_order(&text, &["SIGTRAP", values, "exited with code 011"]);
}

#[test]
fn serves_a_gdb_that_cannot_read_xml() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&program(&scratch, "events"), &"vectors"]);
    let connect = format!("target remote :{}", server.port);
    let setup = ["set remote target-features-packet off", "set sysroot /", &connect];
    let [lanes, values] = CPU.default_lanes;
    let print = format!("print {lanes}");
    let commands = [&setup[..], &["continue", &print]].concat();
    let output = gdb(&commands).arg(scratch.path("events")).run().success();
    assert_in_order(&output.stdout, &[values]);
}

#[test]
fn searches_and_compares_memory_underneath_a_breakpoint() {
    let commands = [
        "set breakpoint always-inserted on",
        "break add",
        "compare-sections .text",
        &format!("find /b add, +4, {}", CPU.first_byte),
        "info proc mappings",
    ];
    assert_in_order(
        &in_gdb("sum", "", &commands),
        &["matched.", "<add>\n1 pattern found", "[stack]"],
    );
}

#[test]
fn runs_programs_of_its_own_choosing_with_files_from_the_server() {
    let scratch = Scratch::new();
    let (sum, copy) = (program(&scratch, "sum"), scratch.path("copy"));
    let commands = [
        &format!("target extended-remote | {} debug-server --multi -", text(jitscope_path())),
        &format!("remote put {} {}", text(&sum), text(&copy)),
        &format!("set cwd {}", text(scratch.root())),
        "set environment GREETING=hello",
        "set remote exec-file /bin/sh",
        "run -c 'echo $GREETING > said'",
        &format!("set remote exec-file {}", text(&copy)),
        &format!("file target:{}", text(&copy)),
        "break add",
        "run",
        "info os processes",
        "run again",
        "delete",
        "continue",
    ];
    let output = gdb(&commands).run().success();
    let stops = ["exited normally", "add (amount=1)", text(&copy), "add (amount=1)", "code 017"];
    assert_in_order(&output.stdout, &stops);
    assert!(output.stderr.contains("total 15 for again"), "{}", output.stderr);
    assert_eq!(std::fs::read_to_string(scratch.path("said")).unwrap(), "hello\n");
}

#[test]
fn a_second_client_finds_the_program_where_the_first_left_it() {
    let scratch = Scratch::new();
    let server = Server::start(&[], &[&program(&scratch, "sum")]);
    server.gdb(&["break add if amount == 3", "continue", "disconnect"]).success();
    let second = server.gdb(&["print total", "continue"]).success();
    assert_in_order(&second.text(), &["add (amount=3)", "= 3", "exited with code 017"]);
    server.process.finish().success();
}
