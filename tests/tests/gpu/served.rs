//! `debug-server --gpu`, with debuggers that have no script of ours.

use jitscope_tests::{Run, assert_in_order, gdb, jitscope, lldb};

use crate::{Program, RIGHT_RESULT};

#[test]
fn plain_debuggers_stop_step_and_finish() {
    let program = Program::new();
    for is_gdb in [true, false] {
        let mut server = jitscope();
        server.args(["debug-server", "--gpu", "--once", "127.0.0.1:0"]);
        server.args(["./host", "kernels.cubin", "mirror", "2"]).current_dir(program.0.root());
        let mut server = server.background();
        let port = server.await_stderr("Listening on port");
        let (mut debugger, start, delete) = if is_gdb {
            let connect = format!("target remote 127.0.0.1:{port}");
            (gdb(&["set sysroot", "set displaced-stepping off", &connect]), "-ex", "delete")
        } else {
            let settings = [
                "settings set target.use-fast-stepping false",
                "settings set target.process.disable-memory-cache true",
            ];
            let connect = format!("gdb-remote 127.0.0.1:{port}");
            (lldb(&[&settings[..], &[&connect]].concat()), "-o", "breakpoint delete 1")
        };
        for command in ["b kernels.cu:33", "continue", delete, "step", "finish", "continue"] {
            debugger.args([start, command]);
        }
        let outcome = debugger.run().success();
        assert_in_order(&outcome.stdout, &["base=100)", "(index=1)", " = 2\n", "exited"]);
        assert_in_order(&server.finish().success().text(), &[RIGHT_RESULT, "never on a real one"]);
    }
}
