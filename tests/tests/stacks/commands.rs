//! `jitscope stacks -- COMMAND`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use jitscope_tests::{Outcome, Run, Scratch, assert_in_order, jitscope, jitscope_path, tool};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::{build, from_source, unprivileged};

fn watched(command: &[impl AsRef<OsStr>]) -> Command {
    let mut jitscope = jitscope();
    jitscope.args(["stacks", "--"]).args(command);
    jitscope
}

fn run_source(source: &str, flags: &[&str]) -> Outcome {
    let scratch = Scratch::new();
    watched(&[from_source(&scratch, source, flags)]).current_dir(scratch.root()).run()
}

#[test]
fn a_crash_in_a_grandchild_is_reported_and_the_status_is_the_commands() {
    let scratch = Scratch::new();
    build(&scratch, "busy");
    let command = ["sh", "-c", "ulimit -c 0; sh -c './busy -1; true' 2>/dev/null; exit 7"];
    let shown = watched(&command).current_dir(scratch.root()).run().status(7);
    assert_eq!(shown.stdout, "running\n");
    let cause = "with SIGSEGV at address 0x8 (nothing is mapped there)";
    assert_in_order(
        &shown.stderr,
        &["(busy) crashed", cause, "checkout at", "busy.c:6", "main at", "_start"],
    );

    let mut json = jitscope();
    let json =
        json.args(["stacks", "--json", "--"]).args(command).current_dir(scratch.root()).run();
    let json: Value = json.stderr.parse().unwrap();
    assert_eq!(json["crash"]["signal"], 11);
    assert_eq!(json["stacks"][0]["frames"][0]["functions"][0]["function"], "checkout");
}

#[test]
fn otherwise_it_is_silent_and_the_process_is_the_commands_own() {
    let script = "trap 'echo caught; exit 3' TERM; echo pid $$; read line; echo $line >&2; while :; do :; done";
    let mut command = watched(&["sh", "-c", script]).background();
    assert_eq!(command.await_stdout("pid ").trim(), command.id().to_string());
    command.send("typed\n");
    command.await_stderr("typed");
    command.signal(Signal::STOP);
    command.signal(Signal::CONT);
    command.signal(Signal::TERM);
    let shown = command.finish().status(3);
    assert!(
        shown.stdout.ends_with("caught\n") && shown.stderr.trim_start_matches("typed\n").is_empty(),
        "{shown:?}"
    );
    assert_eq!(watched(&["sh", "-c", "kill $$"]).run().status(128 + 15).text(), "");
    assert_in_order(&watched(&["/no/such"]).run().status(127).stderr, &["cannot run /no/such"]);
}

#[test]
fn a_daemon_is_let_go_when_the_command_ends() {
    // It would hold our streams open, and it lives until the test has ended.
    let script = format!("tail --pid={} -f /dev/null >/dev/null 2>&1 &", std::process::id());
    watched(&["sh", "-c", &script]).run().success();
}

#[test]
fn a_handler_that_gives_up_is_not_in_the_backtrace_and_one_that_copes_is_no_crash() {
    let source = r#"#include <setjmp.h>
        #include <signal.h>
        #include <stdlib.h>
        #include <unistd.h>
        static sigjmp_buf back;
        static int faults;
        static void handler(int number) { if (!faults++) siglongjmp(back, 1); END; }
        static int fault(void) { return *(volatile int *)16; }
        int main(void) { signal(SIGSEGV, handler); sigsetjmp(back, 1); return faults == LAST ? 1 : fault(); }"#;
    for end in
        ["abort()", "_exit(9)", "signal(number, SIG_DFL), raise(number)", "signal(number, SIG_DFL)"]
    {
        let shown = run_source(source, &[&format!("-DEND={end}"), "-DLAST=2"]).stderr;
        assert_in_order(
            &shown,
            &["SIGSEGV at address 0x10", "#0 ", " fault at ", "#1 ", " main at "],
        );
        assert_eq!(shown.matches("crashed").count(), 1, "{shown}");
    }
    assert_eq!(run_source(source, &["-DEND=", "-DLAST=1"]).status(1).text(), "");
}

#[test]
fn a_damaged_stack_is_marked_and_an_overflow_is_short() {
    for byte in [0, 0x41] {
        let source = format!("#include <string.h>
            int main(void) {{ memset(__builtin_frame_address(0), {byte}, 64); return *(volatile int *)0; }}");
        assert_in_order(
            &run_source(&source, &[]).stderr,
            &[" main at ", "the rest of the stack cannot be read"],
        );
    }
    let shown = run_source("int main(void) { return main() + 1; }", &[]).stderr;
    assert_in_order(&shown, &["stack overflow", "more of the same", "_start"]);
}

#[test]
fn programs_that_trace_work_as_they_do_alone() {
    let leak = "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 9; i++) malloc(5); }";
    let shown = run_source(leak, &["-fsanitize=address", "-w"]).status(1);
    assert_in_order(&shown.stderr, &["detected memory leaks"]);
    let shown = watched(&["strace", "-etrace=exit_group", "true"]).run().success();
    assert_in_order(&shown.stderr, &["exit_group(0)"]);
}

#[test]
fn a_set_user_id_program_keeps_its_privileges() {
    let scratch = Scratch::new();
    let program = from_source(
        &scratch,
        "#include <unistd.h>\nint main(void) { return geteuid() % 251; }",
        &[],
    );
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    let owner = rustix::process::geteuid().as_raw() % 251;
    unprivileged(&scratch)
        .args(["stacks", "--", "sh", "-c", "./program"])
        .run()
        .status(owner as i32);
}

/// Both commands, each in front of `command` and behind `before`.
fn both(before: &[&str], command: &[&str]) -> [Outcome; 2] {
    ["stacks", "profile"].map(|name| {
        tool(before[0])
            .args(&before[1..])
            .arg(jitscope_path())
            .args([name, "--"])
            .args(command)
            .run()
    })
}

#[test]
fn any_thread_may_execute_a_program() {
    let script = "import os, threading; threading.Thread(target=os.execvp, args=('echo', ['echo', 'hi'])).start()";
    assert_eq!(
        both(&["env"], &["python3", "-c", script]).map(|it| it.success().stdout),
        ["hi\n"; 2]
    );
}

#[test]
fn a_containers_first_process_may_wait_for_all_its_children() {
    let script = "import os\ntry: os.wait()\nexcept ChildProcessError: exit(6)";
    let container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    assert_eq!(both(&container, &["python3", "-c", script]).map(|it| it.status), [6; 2]);
}

#[test]
fn the_command_inherits_the_signals_that_are_ignored_and_blocked() {
    let (before, command) = (
        ["env", "--ignore-signal=PIPE,CHLD", "--block-signal=USR2"],
        ["grep", "^Sig[BI]", "/proc/self/status"],
    );
    let alone = tool("env").args(&before[1..]).args(command).run().success().stdout;
    assert_eq!(both(&before, &command).map(|it| it.stdout), [alone.as_str(); 2]);
}
