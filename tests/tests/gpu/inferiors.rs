//! Several processes, each with its own GPU work.

use jitscope_tests::assert_in_order;

use crate::{Program, base_of};

#[test]
fn in_gdb_three_workers_stop_and_go_on_each_by_itself() {
    let program = Program::new();
    let settings = ["set non-stop on", "set detach-on-fork off"];
    let start = ["break kernels.cu:33 if index == 5", "run &"];
    let mut gdb = program.interactive_gdb("workers 3", &[settings, start].concat());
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
