//! A debugger attached to an engine in another mount namespace.

use jitscope_tests::{Run, assert_in_order, gdb, lldb, tool};

use crate::support::{Engine, wrapped};

#[test]
fn it_stops_in_jit_code_of_a_process_in_a_container() {
    let engine = Engine::build();
    let in_gdb = ["break f099", "echo ready\\n", "continue", "info line f007", "detach"];
    let in_lldb = [
        "b f099",
        "script print('rea' 'dy')",
        "continue",
        "image lookup -n f007",
        "process detach",
    ];
    for (is_gdb, is_wrapped) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut container = tool("unshare");
        container.args(["--map-root-user", "--mount", "--pid", "--fork", "--kill-child"]);
        // The shell says what it is called outside, where `/proc` still comes from.
        let script = "read pid _ </proc/self/stat; echo pid $pid
                      exec ./engine load:0:50 wait each:50:100";
        let mut program =
            container.args(["sh", "-c", script]).current_dir(engine.0.root()).background();
        let pid = program.await_stdout("pid");
        program.await_stdout("waiting");

        let mut plain = if is_gdb { gdb(&in_gdb) } else { lldb(&in_lldb) };
        plain.args(["-p", &pid]);
        let mut session = if is_wrapped { wrapped(&plain) } else { plain }.background();
        session.await_stdout("ready");
        engine.open_gate();
        let shown = session.finish().success().stdout;
        assert_in_order(&shown, &["f099", "x=99", "m007.c"]);
        assert!(program.finish().success().stdout.ends_with("total 7450\n"));
    }
}
