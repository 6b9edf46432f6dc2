//! Non-stop mode, driven through gdb's machine interface as an editor would.

use std::collections::BTreeSet;
use std::path::Path;

use jitscope_tests::{Background, Run, Scratch, jitscope_path, rounds, tool};

use crate::support::{jitted_object, program, text};

struct Gdb(Background);

impl Gdb {
    /// `--readnever` saves gdb most of its time on each child, and it still knows the functions.
    fn start(program: &Path) -> Self {
        let options = ["-nx", "--readnever", "--interpreter=mi", text(program)];
        let mut gdb = Self(tool("gdb").args(options).env_remove("DEBUGINFOD_URLS").background());
        let settings = [
            "non-stop on",
            "mi-async on",
            "detach-on-fork off",
            "sysroot /",
            "auto-load off",
            "auto-solib-add off",
        ];
        settings.iter().for_each(|setting| gdb.0.send(&format!("-gdb-set {setting}\n")));
        gdb.0.send(&format!("-gdb-set remote exec-file {}\n", text(program)));
        let server = format!("{} debug-server --multi -", text(jitscope_path()));
        gdb.0.send(&format!("target extended-remote | {server}\n"));
        gdb
    }

    fn command(&mut self, command: &str) {
        self.0.send(&format!("{command}\n"));
    }

    /// The value of `name` in the next record that has `marker`.
    #[track_caller]
    fn next(&mut self, marker: &str, name: &str) -> String {
        let record = self.0.await_stdout(marker);
        values(&record, name).next().unwrap_or_else(|| panic!("no {name} in {record}")).to_owned()
    }

    /// The threads that are stopped in `function`.
    fn stopped_in(&mut self, function: &str) -> BTreeSet<String> {
        self.command("-thread-info");
        let list = self.0.await_stdout("^done,threads=");
        let stopped =
            list.split("{id=\"").filter(|thread| values(thread, "func").any(|it| it == function));
        stopped.map(|thread| thread.split('"').take(1).collect()).collect()
    }
}

fn values<'a>(record: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let pieces: Vec<_> = record.split(&format!("{name}=\"")).skip(1).collect();
    pieces.into_iter().filter_map(|rest| rest.split('"').next())
}

#[test]
fn four_children_stop_in_the_same_jitted_function_and_are_resumed_alone() {
    let scratch = Scratch::new();
    let (family, object) = (program(&scratch, "family"), jitted_object(&scratch));
    for _ in rounds(50) {
        let mut gdb = Gdb::start(&family);
        gdb.command("-break-insert -f jitted");
        gdb.command(&format!("-exec-arguments {} run {}", text(jitscope_path()), text(&object)));
        gdb.command("-exec-run");
        let hit = "*stopped,reason=\"breakpoint-hit\"";
        let mut stopped: BTreeSet<_> = (0..4).map(|_| gdb.next(hit, "thread-id")).collect();
        assert_eq!(stopped.len(), 4);
        while let Some(thread) = stopped.first().cloned() {
            assert_eq!(gdb.stopped_in("jitted"), stopped);
            gdb.command(&format!("-exec-continue --thread {thread}"));
            assert_eq!(gdb.next("=thread-group-exited", "exit-code"), "01");
            stopped.remove(&thread);
        }
        assert_eq!(gdb.next("=thread-group-exited,id=\"i1\"", "exit-code"), "04");
        gdb.0.finish().success();
    }
}

/// gdb cannot read a stop reply that comes before it knows the new process's registers.
#[test]
fn attaches_to_a_running_process() {
    let scratch = Scratch::new();
    let events = program(&scratch, "events");
    let mut running = std::process::Command::new(&events).arg("echo").background();
    running.await_stdout("marker at");
    let mut gdb = Gdb::start(&events);
    gdb.command("-file-exec-and-symbols");
    gdb.command(&format!("-target-attach {}", running.id()));
    assert_eq!(gdb.next("*stopped", "thread-id"), "1");
    assert!(!gdb.0.finish().success().text().contains("badly formatted"));
    running.finish().success();
}

#[test]
fn threads_stop_one_by_one_while_the_rest_run() {
    let scratch = Scratch::new();
    let mut gdb = Gdb::start(&program(&scratch, "crowd"));
    gdb.command("-break-insert work");
    gdb.command("-exec-run");
    let stopped: BTreeSet<_> = (0..4).map(|_| gdb.next("breakpoint-hit", "thread-id")).collect();
    assert_eq!(gdb.stopped_in("work"), stopped);
    gdb.command("-exec-interrupt --thread 1");
    assert_eq!(gdb.next("*stopped,reason=\"signal-received\"", "thread-id"), "1");
    gdb.command("-exec-continue --all");
    gdb.0.await_stdout("exited-normally");
}
