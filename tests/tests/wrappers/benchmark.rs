//! `scripts/bench-wrappers`, on its quickest rows.

use std::process::Command;

use jitscope_tests::{Run, assert_in_order, jitscope_path, workspace};

#[test]
fn it_runs_the_rows_that_are_named() {
    let mut script = Command::new(workspace().join("scripts/bench-wrappers"));
    let table = script.arg(jitscope_path()).args(["--runs", "1", "churn 50$"]).run().success();
    assert_in_order(&table.stdout, &["| Wrapped |", "| gdb churn 50 | ", "| lldb churn 50 | "]);
    assert_eq!(table.stdout.lines().count(), 4);
}
