//! lldb on a plain debug connection.

use jitscope_tests::{Scratch, assert_in_order, jitscope_path};

use crate::cpu::CPU;
use crate::support::{Client, Server, in_lldb, jitted_object};

#[test]
fn breaks_steps_watches_and_calls() {
    let commands = [
        "breakpoint set --name add --one-shot true",
        "continue",
        "bt",
        "expression twice(21) + (int)strlen(\"four\")",
        "next",
        "finish",
        "watchpoint set variable total",
        "continue",
        "watchpoint delete 1",
        CPU.thread_local[0],
        &format!("register read {} pc", CPU.sum),
        "memory region $sp",
        "expression total = 50",
        "continue",
    ];
    assert_in_order(
        &in_lldb("sum", "", &commands),
        &[
            "add(amount=1)",
            "main(count=2",
            "= 46",
            "stop reason = step over",
            "Return value: (int) $1 = 1",
            "old value: 1\nnew value: 3",
            CPU.thread_local[1],
            &format!("{} = 0x00000003", CPU.sum),
            "rw- [stack]",
            "exited with status = 62",
        ],
    );
}

#[test]
fn debugs_code_under_jitscope_run() {
    let scratch = Scratch::new();
    let server = Server::start(&["--once"], &[&jitscope_path(), &"run", &jitted_object(&scratch)]);
    let commands =
        ["breakpoint set --name jitted", "continue", "bt 2", "expression value = 25", "continue"];
    assert_in_order(
        &server.lldb(&commands).success().text(),
        &["jitted(value=21) at jitted.c:2", "main at jitted.c:6", "exited with status = 5"],
    );
}

#[test]
fn counts_every_hit_of_every_thread() {
    let commands =
        ["breakpoint set --name visit --auto-continue true", "continue", "breakpoint list"];
    let text = in_lldb("crowd", "", &commands);
    assert_in_order(&text, &["exited with status = 0", "hit count = 400", "400 calls"]);
}

#[test]
fn names_signals_and_faults() {
    let text = in_lldb("events", "crash", &["continue"]);
    assert_in_order(&text, &["SIGSEGV: address not mapped to object (fault address=0x10)"]);
    let text =
        in_lldb("events", "real-time", &["process handle --stop true SIGRTMIN+5", "continue"]);
    assert_in_order(&text, &["stop reason = signal SIGRTMIN+5", "exited with status = 5"]);
}

#[test]
fn follows_fork_vfork_and_exec() {
    for call in ["fork", "vfork"] {
        let text = in_lldb("events", call, &["b marker", "continue", "continue"]);
        assert_in_order(&text, &["events`marker at", "exited with status = 6"]);
    }
    let commands =
        ["settings set target.process.stop-on-exec false", "b marker", "continue", "continue"];
    let text = in_lldb("events", "exec-in-thread", &commands);
    assert_in_order(&text, &["stop reason = breakpoint", "exited with status = 0"]);
}

#[test]
fn reads_a_whole_vector() {
    let commands = [
        "breakpoint set --file events.c --source-pattern-regexp 'return back'",
        "process handle --stop false --pass false SIGTRAP",
        "continue",
        &format!("register read --format uint32_t[] {}", CPU.vector),
    ];
    assert_in_order(
        &in_lldb("events", "vectors", &commands),
        &[&format!("{} = {{", CPU.vector), "0x00000005", "0x00000008}"],
    );
}

#[test]
fn a_signal_that_lldb_passes_again_after_a_quick_stop_is_delivered_once() {
    let scratch = Scratch::new();
    let source = "#include <signal.h>
        static int count; static void take(int signal) { count++; }
        int main(void) { signal(SIGUSR1, take); raise(SIGUSR1); return count; }";
    let program = scratch.build("gcc", &[scratch.write("main.c", source)], &[], "program");
    let server = Server::start(&[], &[&program]);
    let mut client = Client::connect(server.port);
    assert_eq!(client.ask("QThreadSuffixSupported"), "OK");
    let stop = client.ask("vCont;c");
    let (thread, _) = stop.strip_prefix("T0athread:").expect(&stop).split_once(';').unwrap();
    assert!(client.ask(&format!("vCont;S0a:{thread}")).starts_with("T05"));
    assert!(client.ask(&format!("vCont;C0a:{thread}")).starts_with("W01"));
}
