//! The user's function is in the backtrace of a launch, an attach and a core, in both debuggers.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, gdb, lldb, tool, wrapped};

use crate::programs::{self, Program, perf_files, pid_in};

/// Keeps a thread where it is even if gdb, in detaching from another, has cancelled its stop.
const LOOP_HERE: &str = if cfg!(target_arch = "aarch64") {
    "set *(int *)$pc = 0x14000000"
} else {
    "set *(short *)$pc = 0xfeeb"
};

#[track_caller]
fn assert_has_frame(program: &Program, how: &str, transcript: &str) {
    let is_frame = |line: &&str| line.starts_with('#') || line.contains("frame #");
    let mut frames = transcript.lines().filter(is_frame);
    let is_wanted =
        |it: &str| it.contains("checkout") && program.line.is_none_or(|line| it.contains(line));
    assert!(frames.any(is_wanted), "{how}:\n{transcript}");
}

fn assert_both_show_frame(program: &Program, gdb_words: &[&str], lldb_words: &[&str]) {
    let show = |debugger: Command, words: &[&str]| {
        let shown = program.prepare(wrapped(&debugger).args(words)).run().text();
        assert_has_frame(program, &format!("{debugger:?} {words:?}"), &shown);
    };
    show(gdb(&["thread apply all backtrace 40"]), gdb_words);
    let mut lldb = lldb(&["thread backtrace --count 40 all"]);
    lldb.args(["-O", "settings set target.preload-symbols false"]);
    show(lldb, lldb_words);
}

fn check(program: &Program) {
    let shown = program.lldb(&["run", "bt 40"], &["bt 40"]).run().text();
    assert_has_frame(program, "lldb", &shown);

    // The process is left stopped, and gdb is kept alive so that the kernel does not wake it.
    let mut launch = program
        .gdb(&[
            "run",
            "backtrace 40",
            "info inferiors",
            "python import os; exe = os.readlink(f'/proc/{gdb.selected_inferior().pid}/exe')",
            "python os.symlink(exe, 'program')",
            LOOP_HERE,
            "queue-signal SIGSTOP",
            "detach",
            "python import select; print('parked', flush=True); select.select([0], [], [])",
        ])
        .background();
    let process = Parked(pid_in(&launch.await_stdout("* 1 ")));
    launch.await_stdout("parked");
    assert_both_show_frame(program, &["-p", &process.0], &["-p", &process.0]);
    drop(process);
    assert_has_frame(program, "gdb", &launch.finish().text());

    // Some engines would go on from their stop, and others block or handle this signal.
    let dump = program.gdb(&["run", "info inferiors", "signal SIGXCPU", "continue", "continue"]);
    let mut shell = tool("sh");
    shell
        .args(["-c", r#"ulimit -c unlimited; exec "$@""#, "sh"])
        .arg(dump.get_program())
        .args(dump.get_args());
    let pid = pid_in(&program.prepare(&mut shell).run().stdout);
    let names = fs::read_dir(program.scratch.root()).unwrap().map(|it| it.unwrap().file_name());
    let core = names.filter_map(|it| it.into_string().ok()).find(|it| it.starts_with("core"));
    let core = core.expect("a core, which needs a plain core_pattern");
    assert_both_show_frame(program, &["./program", &core], &["./program", "--core", &core]);
    perf_files(&pid).into_iter().for_each(|file| fs::remove_file(file).unwrap());
}

/// A process that is killed on drop.
struct Parked(String);

impl Drop for Parked {
    fn drop(&mut self) {
        tool("kill").args(["-KILL", &self.0]).run();
        perf_files(&self.0).into_iter().for_each(|file| _ = fs::remove_file(file));
    }
}

macro_rules! engines {
    ($($(#[$ignored:meta])? $name:ident,)*) => {$(
        #[test]
        $(#[$ignored])?
        fn $name() {
            check(&programs::$name());
        }
    )*};
}

engines! {
    julia,
    numba,
    jvm,
    node,
    php,
    clang_repl,
    #[ignore = "scripts/test-all-engines installs it"] cpython,
    #[ignore = "scripts/test-all-engines installs it"] ruby,
    #[ignore = "scripts/test-all-engines installs it"] bun,
    #[ignore = "scripts/test-all-engines installs it"] erlang,
    #[ignore = "scripts/test-all-engines installs it"] wasmtime,
    #[ignore = "scripts/test-all-engines installs it"] dotnet,
}
