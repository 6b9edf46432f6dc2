//! One inferior, in gdb.

use jitscope_tests::{Run, Scratch, Screen, assert_in_order};
use rustix::process::Signal;

use crate::{Program, RIGHT_RESULT, base_of};

#[test]
fn a_pending_breakpoint_stops_a_kernel_which_is_stepped_and_finished() {
    let commands = [
        "break kernels.cu:33",
        "run",
        "info locals",
        "step",
        "step",
        "backtrace",
        "next",
        "print doubled",
        "finish",
        "finish",
        "delete",
        "continue",
    ];
    let outcome = Program::new().gdb("mirror 3", &commands).run().success();
    let pieces = [
        "Breakpoint 1, mirror (out=0x6f0020000000, base=100) at ",
        "kernels.cu:33\n",
        "thread = 1\nindex = 1\nweight = 1\nvalue = 100\n",
        "scale (index=1) at ",
        "#0  twice (value=1) at ",
        "kernels.cu:18\n#1 ",
        " in scale (index=1) at ",
        "kernels.cu:23\n#2 ",
        " in mirror (",
        "kernels.cu:33\n19\t",
        "$1 = 2\n",
        "Value returned is $2 = 2\n",
        "Value returned is $3 = 2\n",
        RIGHT_RESULT,
        "exited normally",
    ];
    assert_in_order(&outcome.stdout, &pieces);
    assert!(outcome.stderr.contains("never on a real one"), "{}", outcome.stderr);
}

#[test]
fn next_follows_one_thread_through_a_branch_and_a_barrier() {
    let mut commands = vec!["tbreak kernels.cu:32 if index == 70", "run"];
    commands.extend(["next"; 4]);
    commands.extend(["print tile[63]", "print threadIdx", "print blockIdx.x", "continue"]);
    let outcome = Program::new().gdb("mirror 3", &commands).run().success();
    let lines = ["\n32\t", "\n35\t", "\n37\t", "\n38\t", "\n39\t"];
    let values = ["$1 = 354\n", "$2 = {x = 6, y = 0, z = 0}\n", "$3 = 1\n", RIGHT_RESULT];
    assert_in_order(&outcome.stdout.replace('\n', "\n\n"), &[&lines[..], &values].concat());
}

#[test]
fn each_warp_hits_a_breakpoint_once_and_a_condition_picks_threads() {
    let program = Program::new();
    // Twice as many blocks as the GPU holds at once.
    for (condition, hits) in [("1", 32), ("index % 500 == 3", 3), ("weight == 1001.0f", 1)] {
        let place = format!("break kernels.cu:37 if {condition}").replace(" if 1", "");
        let commands = [&place, "ignore 1 1000", "run", "info breakpoints"];
        let outcome = program.gdb("mirror 16", &commands).run().success();
        assert_in_order(&outcome.stdout, &[RIGHT_RESULT, &format!("already hit {hits} time")]);
    }
}

#[test]
fn a_variable_that_is_written_changes_the_result() {
    let commands = ["tbreak kernels.cu:37 if index == 63", "run", "set var value = 7", "continue"];
    let outcome = Program::new().gdb("mirror 2", &commands).run().success();
    assert_in_order(&outcome.stdout, &["base 100: 1 wrong, out[0] = 7"]);
}

#[test]
fn the_host_and_the_unlisted_threads_can_be_seen_at_a_stop() {
    let commands = [
        "break mirror",
        "run",
        "info threads",
        "monitor cuda report",
        "monitor cuda thread 2 40",
        "info threads",
        "thread 1",
        "backtrace",
    ];
    let outcome = Program::new().gdb("mirror 3", &commands).run().success();
    let pieces =
        ["\"host\"", "mirror block (0,0,0) thread (0,0,0)", "block (2,0,0) thread (40,0,0)"];
    assert_in_order(&outcome.stdout, &[&pieces[..], &[" in main ("]].concat());
    assert_in_order(&outcome.stderr, &["192 at 0x", "is mirror block (2,0,0) thread (40,0,0)"]);
}

#[test]
fn a_breakpoint_outlives_its_module_and_its_process() {
    let program = Program::new();
    let pending = ["break kernels.cu:37 if index == 5", "run"];
    let set_at_a_stop = ["tbreak mirror", "run", "break 37 if index == 5", "continue"];
    for start in [&pending[..], &set_at_a_stop] {
        let rest = ["continue", "run", "continue", "continue", "run", "kill", "disable", "run"];
        let outcome = program.gdb("again 1", &[start, &rest].concat()).run().success();
        let stops = outcome.stdout.lines().filter(|line| line.contains("hit Breakpoint"));
        assert_eq!(
            stops.map(base_of).collect::<Vec<_>>(),
            [100, 101, 100, 101, 100],
            "{outcome:?}"
        );
        assert!(!outcome.stderr.contains("Error"), "{}", outcome.stderr);
    }
}

#[test]
fn a_fault_stops_at_its_thread() {
    let outcome = Program::new().gdb("wild 2", &["run", "print out", "continue"]).run().success();
    let pieces = ["received signal SIGSEGV", "mirror (out=0x1000", "kernels.cu:39", "terminated"];
    assert_in_order(&outcome.stdout, &pieces);
    assert_in_order(&outcome.stderr, &["Warp Illegal Address at 0x"]);
}

#[test]
fn ctrl_c_stops_a_kernel_that_never_ends() {
    // The kernel may be stopped before it has stored its argument.
    let commands =
        ["run", "frame", "tbreak kernels.cu:45", "continue", "set var *flag = 1", "continue"];
    let program = Program::new();
    let mut gdb = program.gdb("spin 2", &commands).background();
    gdb.await_stdout("launched");
    gdb.signal(Signal::INT);
    let pieces = ["received signal SIGINT", "#0 ", "spin (flag=", "out[0] = 1", "exited normally"];
    assert_in_order(&gdb.finish().success().stdout, &pieces);
}

#[test]
fn a_kernel_with_only_a_line_table_stops_and_steps_by_line() {
    // The stand-in cannot execute what `-lineinfo` makes, so the rest of the DWARF is hidden instead.
    let program = Program::new();
    let mut cubin = std::fs::read(program.0.path("kernels.cubin")).unwrap();
    while let Some(name) = cubin.windows(11).position(|it| it == b".debug_info") {
        cubin[name + 1] = b'_';
    }
    program.0.write("kernels.cubin", cubin);
    let commands = ["tbreak kernels.cu:37", "run", "next", "continue"];
    let outcome = program.gdb("mirror 1", &commands).run().success();
    assert_in_order(&outcome.stdout, &["mirror () at ", "kernels.cu:37", "\n38\t", RIGHT_RESULT]);
}

#[test]
fn a_kernel_runs_on_when_gdb_detaches() {
    let outcome =
        Program::new().gdb("mirror 16", &["break twice", "run", "detach"]).run().success();
    assert_in_order(&outcome.stdout, &["twice (value=1)"]);
    assert_in_order(&outcome.stdout, &[RIGHT_RESULT]);
}

#[test]
fn what_a_gpu_cannot_do_is_refused_and_the_session_goes_on() {
    let commands = [
        "tbreak kernels.cu:37",
        "run",
        "print twice(1)",
        "watch -l out[0]",
        "continue",
        "delete",
        "continue",
    ];
    let outcome = Program::new().gdb("mirror 1", &commands).run();
    assert_in_order(
        &outcome.stderr,
        &["Cannot access memory", "Could not insert hardware watchpoint"],
    );
    assert_in_order(&outcome.stdout, &[RIGHT_RESULT]);
}

#[test]
fn a_program_reads_the_terminal() {
    let (scratch, mut screen) = (Scratch::new(), Screen::new());
    let _gdb = screen.start(&scratch, &["--gpu", "gdb", "-nx", "-q", "/usr/bin/tr"]);
    screen.send("", &["(gdb) "]);
    screen.send("run a-z A-Z\n", &["Starting program"]);
    screen.send("typed\n", &["TYPED"]);
    screen.send("\x03", &["SIGINT", "(gdb) "]);
    screen.send("continue\n", &["Continuing"]);
    screen.send("\x04", &["exited normally", "(gdb) "]);
}
