//! An engine's own signals pass, unless the user has said otherwise.

use jitscope_tests::{Run, assert_in_order};

use crate::programs::{self, Program};

#[test]
fn the_jvm_stops_only_at_its_crash() {
    let jvm = programs::jvm();
    for mut debugger in
        [jvm.gdb(&["handle SIGPIPE nostop", "run", "bt 20"]), jvm.lldb(&["run"], &["bt 20"])]
    {
        assert_in_order(&debugger.run().stdout, &["caught", "caught", "SIGABRT", "Crash.checkout"]);
    }
}

#[test]
fn the_users_own_handling_wins() {
    let jvm = programs::jvm();
    let in_gdb = ["handle SIGSEGV stop", "handle SIGSEGV nopass", "catch signal SIGSEGV"];
    let in_gdb = in_gdb.map(|command| jvm.gdb(&[command, "run"]));
    for mut debugger in
        in_gdb.into_iter().chain([jvm.lldb(&["process handle SIGSEGV -s true", "run"], &[])])
    {
        let shown = debugger.run().stdout;
        assert!(
            shown.contains("signal SIGSEGV") && !shown.contains("caught\n"),
            "{debugger:?}: {shown}"
        );
    }
}

#[test]
fn a_program_that_is_no_engine_stops_at_a_fault_that_it_handles() {
    let source = "#include <signal.h>\n#include <unistd.h>
        int main(void) { signal(SIGSEGV, _exit); return *(volatile int *)8; }";
    let program = Program::from_c("handler", source);
    for mut debugger in [program.gdb(&["run"]), program.lldb(&["run"], &[])] {
        assert_in_order(&debugger.run().stdout, &["signal SIGSEGV"]);
    }
}
