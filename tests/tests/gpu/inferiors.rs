//! Several processes, each with its own GPU work.

use jitscope_tests::{Run, assert_in_order};

use crate::{Program, RIGHT_RESULT, base_of};

#[test]
fn in_gdb_three_workers_stop_and_go_on_each_by_itself() {
    let program = Program::new();
    let settings = ["set non-stop on", "set detach-on-fork off"];
    // gdb stops every thread to pass this breakpoint, just as a kernel reaches the other.
    let passed = ["break check", "ignore 2 1000"];
    let start = [&settings[..], &["break kernels.cu:33 if index == 5"], &passed, &["run &"]];
    let mut gdb = program.interactive_gdb("workers 3", &start.concat());
    let mut workers: Vec<_> = (0..3)
        .map(|_| {
            let hit = gdb.await_stdout_line("hit Breakpoint 1");
            let thread = hit.split_once("Thread ").unwrap().1.split(' ').next().unwrap();
            (base_of(&hit), thread.to_owned())
        })
        .collect();
    workers.sort();
    assert_eq!(workers.iter().map(|(base, _)| *base).collect::<Vec<_>>(), [1000, 2000, 3000]);

    for (base, thread) in workers.iter().rev() {
        gdb.send(&format!("thread {thread}\nstep\n"));
        gdb.await_stdout("scale (index=5)");
        gdb.send("finish\n");
        assert!(gdb.await_stdout("Value returned is").ends_with("= 10"));
        gdb.send("continue &\n");
        let result = gdb.await_stdout("base ");
        assert_eq!(result, format!("{base}: 0 wrong, out[0] = {}", base + 126));
    }
    gdb.await_stdout("all workers have ended");
    let outcome = gdb.finish();
    assert_eq!(outcome.stdout.matches("hit Breakpoint 1").count(), 3, "{}", outcome.text());
    assert_in_order(&outcome.stderr, &["never on a real one"]);
}

/// lldb has one process in each target.
#[test]
fn in_lldb_three_targets_stop_and_go_on_each_by_itself() {
    let mut commands = Vec::new();
    for index in [1, 3, 5] {
        commands.push(format!("breakpoint set --file kernels.cu --line 33 -c 'index == {index}'"));
        commands.extend(["run kernels.cubin mirror 1", "target create ./host"].map(String::from));
    }
    let mut expected = Vec::new();
    for (target, index) in [(2, 5), (0, 1), (1, 3)] {
        commands.push(format!("target select {target}"));
        commands.extend(["breakpoint delete 1", "step", "finish", "continue"].map(String::from));
        expected.extend([format!("scale(index={index})"), format!("$0 = {}\n", 2 * index)]);
        expected.push(RIGHT_RESULT.to_owned());
    }
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    let outcome = Program::new().lldb("mirror 1", &commands).run().success();
    assert_in_order(&outcome.stdout, &Vec::from_iter(expected.iter().map(String::as_str)));
    assert_eq!(outcome.stdout.matches(RIGHT_RESULT).count(), 3);
}

#[test]
fn both_follow_a_fork_into_one_worker_while_the_others_run() {
    let program = Program::new();
    let in_gdb = ["set follow-fork-mode child", "tbreak twice", "run", "up 2", "continue"];
    let follow = "settings set target.process.follow-fork-mode child";
    let in_lldb =
        [follow, "breakpoint set --name twice --one-shot true", "run", "up 2", "continue"];
    for mut debugger in [program.gdb("workers 3", &in_gdb), program.lldb("workers 3", &in_lldb)] {
        let outcome = debugger.run().success();
        assert_in_order(&outcome.stdout, &["value=1)", "base=1000)", "base 1000: 0 wrong"]);
    }
}
