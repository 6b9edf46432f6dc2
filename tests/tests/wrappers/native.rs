//! What has nothing to do with JIT code works as it does in gdb alone.

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, tool};
use rustix::process::Signal;

use crate::support::{Engine, assert_same, entries_listed, wrapped};

#[test]
fn gdb_keeps_its_native_target() {
    let engine = Engine::build();
    let commands =
        ["break checkpoint", "run", "info connections", "checkpoint", "c", "restart 1", "bt"];
    assert_same(engine.gdb(&commands, "load:0:40 pause:3 mark"), &["native", "f003 ("]);
}

#[test]
fn a_call_returns_though_faults_are_passed_on_and_may_register_code() {
    let engine = Engine::build();
    let call = ["print compile_and_call(50)", "print f050(1, add)", "info line f050"];
    let commands =
        [&["handle SIGSEGV nostop noprint pass", "break checkpoint", "run"][..], &call].concat();
    assert_same(engine.gdb(&commands, "load:0:40 mark"), &["$1 = 101", "$2 = 103", "m050.c"]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn merged_code_can_be_recorded_and_run_backwards() {
    let engine = Engine::build();
    let commands =
        ["break f012", "run", "record full", "next 2", "p total", "reverse-continue", "p total"];
    assert_same(engine.gdb(&commands, "load:0:40 call:12"), &["$1 = 24", "$2 = 0"]);
}

#[test]
fn the_user_reads_the_engines_own_descriptor() {
    let engine = Engine::build();
    let commands = ["break __jit_debug_register_code", "run", "print __jit_debug_descriptor"];
    assert_same(engine.gdb(&commands, "load:0:2"), &["action = 1, relevant = 0x"]);
}

#[test]
fn breakpoints_that_python_is_not_told_of_are_hit_and_keep_entries_merged() {
    let engine = Engine::build();
    let commands = [
        "set trace-commands on",
        "catch syscall getppid",
        r#"dprintf f030,"early\n""#,
        "break checkpoint",
        "run",
        "break wcschr",
        r#"dprintf f012,"late\n""#,
        "continue",
        "maint info jit",
    ];
    let orders = "load:0:20 mark each:20:60 drop:12 place:12:99 call:12 mark";
    assert_same(engine.gdb(&commands[..8], orders), &["\nearly\n", "late\n"]);
    let shown = wrapped(&engine.gdb(&commands[2..], orders)).run().success().stdout;
    assert_in_order(&shown, &["early\nlate\n"]);
    assert!(entries_listed(&shown) < 20, "{shown}");
}

#[test]
fn stops_that_are_not_shown_keep_entries_few() {
    let engine = Engine::build();
    let orders: String = (0..200).map(|n| format!("load:{n}:{} mark ", n + 1)).collect();
    let commands = ["break checkpoint", "ignore 1 199", "run", "maint info jit"];
    let shown = wrapped(&engine.gdb(&commands, &orders)).run().success().stdout;
    assert!((2..40).contains(&entries_listed(&shown)), "{shown}");
}

#[test]
fn ctrl_c_ends_a_breakpoint_that_continues_by_itself() {
    let scratch = Scratch::new();
    let source = scratch.write("loop.c", "void lap(void) {} int main(void) { for (;;) lap(); }");
    let program = scratch.build("gcc", &[source], &["-g"], "loop");
    let script =
        scratch.write("script", "break lap\ncommands\nsilent\necho lap\\n\ncontinue\nend\n");
    for _ in 0..10 {
        let mut session = gdb(&[&format!("source {}", script.display()), "run"]);
        let mut session = wrapped(session.arg(&program)).background();
        session.await_stdout("lap");
        session.signal(Signal::INT);
        assert!(!session.finish().stderr.contains("KeyboardInterrupt"));
    }
}

#[test]
fn a_process_that_was_running_is_left_running() {
    let engine = Engine::build();
    let mut program = tool(engine.0.path("engine").to_str().unwrap());
    let mut program =
        program.args(["wait", "load:0:40", "park:3", "mark", "unpark", "back"]).background();
    program.await_stdout("waiting");
    let mut session = gdb(&["break checkpoint", "shell : > gate &", "continue", "detach"]);
    session.current_dir(engine.0.root()).args(["-p", &program.id().to_string()]);
    assert_in_order(&wrapped(&session).run().success().stdout, &["Breakpoint 1, checkpoint"]);
    assert_in_order(&program.finish().success().stdout, &["total 0"]);
}

#[test]
fn a_gdb_that_has_no_memory_file_is_served_a_word_at_a_time() {
    // That is so of one with capabilities, whose own files in /proc are root's.
    let engine = Engine::build();
    let source = "#include <errno.h>\n#include <string.h>\n#include <fcntl.h>\n\
        int open64(const char *path, int flags, ...) {\n\
          return strcmp(path, \"/proc/self/mem\") ? openat(AT_FDCWD, path, flags, 0666) : (errno = EACCES, -1); }\n\
        int open(const char *path, int flags, ...) { return open64(path, flags); }";
    let refusal = engine.0.build(
        "gcc",
        &[engine.0.write("refuse.c", source)],
        &["-shared", "-fPIC"],
        "refuse.so",
    );
    let commands = ["break checkpoint", "run", "bt", "watch total", "continue", "maint info jit"];
    let mut session = wrapped(&engine.gdb(&commands, "load:0:40 pause:3 load:40:60 bump"));
    let session = session.env("LD_PRELOAD", refusal).run().success();
    assert_in_order(&session.stderr, &["/proc/self/mem"]);
    assert_in_order(&session.stdout, &["f003 (x=3", "New value = 1"]);
    assert_eq!(entries_listed(&session.stdout), 3);
}

#[test]
fn monitor_lists_the_engines_own_entries() {
    let engine = Engine::build();
    let commands = [
        "break checkpoint",
        "run",
        "monitor jit lookup 0x200001e10",
        "monitor jit list",
        "monitor exit",
    ];
    let session = wrapped(&engine.gdb(&commands, "load:0:40 mark")).run();
    assert_in_order(&session.stdout, &["f030", "m030.c:3", "f039"]);
    assert_in_order(&session.stderr, &["knows only `monitor jit`"]);
}
