//! What a user other than root is told. Root reads every file through `/proc/PID/map_files`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use jitscope_tests::{Background, Outcome, Run, Scratch, assert_in_order, jitscope_path, tool};

use crate::subjects::{self, dump_core};

struct Account(Scratch);

impl Account {
    fn new() -> Self {
        let scratch = Scratch::new();
        subjects::jit_host(&scratch);
        fs::copy(jitscope_path(), scratch.path("jitscope")).unwrap();
        fs::set_permissions(scratch.root(), Permissions::from_mode(0o755)).unwrap();
        Self(scratch)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = tool("setpriv");
        if rustix::process::geteuid().is_root() {
            command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
        }
        command.arg(self.0.path(program)).current_dir(self.0.root());
        command
    }

    fn host(&self, script: &str) -> Background {
        let mut host = self.command("jit_host").args(script.split(' ')).background();
        host.await_stdout("waiting");
        host
    }

    fn inspect(&self, arguments: &[&dyn AsRef<OsStr>]) -> Outcome {
        self.command("jitscope").arg("inspect").args(arguments).run()
    }
}

#[test]
fn a_replaced_program_is_still_read_and_a_deleted_library_is_named() {
    let account = Account::new();
    let host = account.host("append first engine ./engine.so append second wait");
    let saved = account.0.path("saved");
    fs::copy(account.0.path("jit_host"), &saved).unwrap();
    fs::rename(account.0.path("third"), account.0.path("jit_host")).unwrap();
    fs::remove_file(account.0.path("engine.so")).unwrap();
    let outcome = account.inspect(&[&"--pid", &host.id().to_string()]).success();
    assert!(outcome.stdout.contains("first") && !outcome.stdout.contains("second"));
    assert_in_order(&outcome.stderr, &["engine.so: the file was deleted or replaced", "only root"]);
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);

    let core = dump_core(&account.0, host.id());
    let outcome = account.inspect(&[&"--core", &core]).success();
    assert!(outcome.stderr.contains("jit_host: the file has changed"), "{}", outcome.stderr);
    assert!(outcome.stderr.contains("engine.so: the file was deleted"), "{}", outcome.stderr);
    fs::rename(saved, account.0.path("jit_host")).unwrap();
    assert!(account.inspect(&[&core]).success().stdout.contains("first"));
}

#[test]
fn a_process_that_is_not_dumpable_is_called_so() {
    let account = Account::new();
    let host = account.host("undumpable wait");
    let pid = host.id().to_string();
    for mode in ["--json", "--watch"] {
        let error = account.inspect(&[&"--pid", &pid, &mode]).status(125).stderr;
        assert!(error.contains("is not dumpable") && !error.contains("yama"), "{error}");
    }
}

#[test]
fn a_crash_is_reported_though_the_command_has_been_replaced() {
    let account = Account::new();
    let text = r#"#include <stdio.h>
        int main(void) { fputs("waiting\n", stderr); getchar(); return *(volatile int *)0; }"#;
    let object =
        account.0.build("gcc", &[account.0.write("late.c", text)], &["-c", "-g"], "late.o");
    let running = ["local", "spawn"].map(|executor| {
        let mut command = account.command("jitscope");
        let mut run = command.args(["run", "--executor", executor]).arg(&object).background();
        run.await_stderr("waiting");
        run
    });
    fs::rename(account.0.path("third"), account.0.path("jitscope")).unwrap();
    for run in running {
        let report = run.finish().status(139).stderr;
        assert_in_order(&report, &["SIGSEGV", "in main at", "late.c:2\n       ... "]);
    }
}
