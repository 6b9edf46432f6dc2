//! One inferior, in lldb.

use jitscope_tests::{Run, Screen, assert_in_order};

use crate::{Program, RIGHT_RESULT};

#[test]
fn a_pending_breakpoint_stops_a_kernel_which_is_stepped_and_finished() {
    let commands = [
        "breakpoint set --file kernels.cu --line 33",
        "run",
        "frame variable",
        "step",
        "step",
        "thread backtrace",
        "next",
        "print doubled",
        "finish",
        "finish",
        "breakpoint delete 1",
        "continue",
    ];
    let outcome = Program::new().lldb("mirror 3", &commands).run().success();
    let pieces = [
        "mirror block (0,0,0) thread (1,0,0)",
        "stop reason = breakpoint 1.1",
        "base=100) at kernels.cu:33",
        "thread = 1\n(int) index = 1\n(float) weight = 1\n(int) value = 100\n",
        "(lldb) thread backtrace",
        "twice(value=1) at kernels.cu:18",
        "scale(index=1) at kernels.cu:23",
        "base=100) at kernels.cu:33",
        "at kernels.cu:19",
        "(lldb) print doubled\n(int) ",
        "2\n",
        "Return value: (int) $",
        " = 2\n",
        "at kernels.cu:23",
        "Return value: (int) $",
        " = 2\n",
        "at kernels.cu:33",
        RIGHT_RESULT,
        "exited with status = 0",
    ];
    assert_in_order(&outcome.stdout, &pieces);
}

#[test]
fn a_condition_picks_a_thread_which_passes_a_barrier_and_is_written_to() {
    let commands = [
        "breakpoint set --file kernels.cu --line 37 --condition 'index == 63'",
        "run",
        "breakpoint delete 1",
        "expression value = 7",
        "next",
        "next",
        "print tile[0] * 1000 + threadIdx.x",
        "thread backtrace 1",
        "continue",
    ];
    let outcome = Program::new().lldb("mirror 1", &commands).run().success();
    let pieces = ["thread (63,0,0)", "kernels.cu:38", "kernels.cu:39", "100063", "`main("];
    assert_in_order(&outcome.stdout, &[&pieces[..], &["1 wrong, out[0] = 7"]].concat());
}

#[test]
fn each_warp_hits_a_breakpoint_once() {
    let commands = ["breakpoint set --name twice --auto-continue true", "run", "breakpoint list"];
    let outcome = Program::new().lldb("mirror 16", &commands).run().success();
    assert_in_order(&outcome.stdout, &[RIGHT_RESULT, "hit count = 32"]);
}

#[test]
fn a_fault_stops_at_its_thread() {
    let outcome = Program::new().lldb("wild 2", &["run"]).run();
    assert_in_order(&outcome.stdout, &["stop reason = Warp Illegal Address", "at kernels.cu:39"]);
}

#[test]
fn ctrl_c_stops_a_kernel_that_never_ends() {
    let program = Program::new();
    let mut screen = Screen::new();
    let lldb = ["--gpu", "lldb", "--no-lldbinit", "--no-use-colors", "./host"];
    let _lldb = screen.start(&program.0, &lldb);
    screen.send("", &["executable set", "(lldb) "]);
    screen.send("run kernels.cubin spin 2\n", &["launched\r"]);
    screen.send("\x03", &["`spin(flag=", "(lldb) "]);
    // The kernel may be stopped before it has stored its argument.
    screen.send("tbreak kernels.cu:45\n", &["Breakpoint 1", "(lldb) "]);
    screen.send("continue\n", &["one-shot breakpoint 1", "(lldb) "]);
    screen.send("expression *flag = 1\n", &["$0 = 1", "(lldb) "]);
    screen.send("continue\n", &["out[0] = 1", "exited with status = 0"]);
}
