//! lldb attached to an engine in another mount namespace.

use jitscope_tests::{Run, assert_in_order, lldb, tool};

use crate::support::{Engine, wrapped};

#[test]
fn lldb_stops_in_jit_code_of_a_process_in_a_container() {
    let engine = Engine::build();
    for is_wrapped in [false, true] {
        let mut container = tool("unshare");
        container.args(["--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]);
        // The shell says what it is called outside, where `/proc` still comes from.
        let script = "read pid _ </proc/self/stat; echo pid $pid
                      exec ./engine load:0:50 wait each:50:100";
        let mut program =
            container.args(["sh", "-c", script]).current_dir(engine.0.root()).background();
        let pid = program.await_stdout("pid");
        program.await_stdout("waiting");

        let commands = ["b f099", "continue", "image lookup -n f007", "process detach"];
        let mut plain = lldb(&commands);
        plain.args(["--attach-pid", &pid]);
        let mut session = if is_wrapped { wrapped(&plain) } else { plain }.background();
        session.await_stdout("(lldb) continue");
        engine.open_gate();
        let shown = session.finish().success().stdout;
        assert_in_order(&shown, &["stop reason = breakpoint", "f099(x=99", "1 match found"]);
        assert!(program.finish().success().stdout.ends_with("total 7450\n"));
    }
}
