//! `jitscope stacks` and `jitscope profile` go from the user's function to the start of its thread.

use std::ffi::OsString;
use std::fs;

use jitscope_tests::{Run, assert_in_order, fixture, jitscope, jitscope_path, tool};

use crate::programs::{self, Program, perf_files};

/// Whether a backtrace goes from `checkout` to its end.
fn is_whole(program: &Program, backtrace: &str) -> bool {
    let is_wanted =
        |it: &str| it.contains("checkout") && program.line.is_none_or(|line| it.contains(line));
    let mut frames = backtrace.lines().skip_while(|line| !is_wanted(line));
    frames.next().is_some() && frames.last().is_some_and(|it| it.starts_with("  #"))
}

/// Returns the report.
fn check_crash(program: &Program) -> String {
    let shown = program
        .under(&["stacks", "--", "sh", "-c", r#"ulimit -c 0; "$@" >log 2>&1; exit 7"#, "sh"])
        .run();
    let report = shown.status(7).stderr;
    assert!(is_whole(program, &report) && report.matches(") crashed in").count() == 1, "{report}");
    let pid = report.split(' ').nth(1).unwrap();
    assert!(perf_files(pid).is_empty(), "{:?}", perf_files(pid));
    report
}

/// `program` takes a number of rounds.
fn check_busy(program: &Program) {
    let mut busy = program.under(&["profile", "-o", "out.folded", "--"]);
    let shown = busy.arg("100000000").run().success().stderr;
    let stacks = fs::read_to_string(program.scratch.path("out.folded")).unwrap();
    let line = program.line.map(|it| format!("({it}")).unwrap_or_default();
    let is_wanted = |it: &str| it.contains("checkout") && it.contains(&line);
    assert!(
        stacks.lines().any(|it| !it.contains("[cut]") && it.split(';').any(is_wanted)),
        "{shown}"
    );

    let (script, switches) =
        (r#"exec env "$@" 100000000000000"#, ["ENABLE_GDBLISTENER=1", "NUMBA_DEBUGINFO=1"]);
    let mut busy = tool("sh");
    busy.args(["-c", script, "sh"]).args(switches).env("NODE_OPTIONS", "--perf-basic-prof");
    let mut busy = program.prepare(busy.args(&program.command)).background();
    busy.await_stdout("running");
    let (pid, mut shown) = (busy.id().to_string(), String::new());
    let is_found = (0..50).any(|_| {
        shown = jitscope().args(["stacks", "-p", &pid]).run().success().stdout;
        shown.split("\n\n").any(|backtrace| is_whole(program, backtrace))
    });
    perf_files(&pid).into_iter().for_each(|file| fs::remove_file(file).unwrap());
    assert!(is_found, "{shown}");
}

/// The same engine, with another program as its last word.
fn busy(mut program: Program, file: &'static str, has_lines: bool) -> Program {
    *program.command.last_mut().unwrap() = fixture(&format!("stacks/{file}")).into();
    program.line = has_lines.then_some(file);
    program
}

#[test]
fn numba() {
    check_crash(&programs::numba());
    check_busy(&busy(programs::numba(), "busy_numba.py", true));
}

#[test]
fn a_multiprocessing_worker_of_numbas() {
    let program = programs::numba();
    let script = "import multiprocessing\nworker = multiprocessing.Process(target=__import__, args=['crash_numba'])\nworker.start()";
    let mut command = jitscope();
    command.args(["stacks", "--"]).arg(&program.command[0]).args(["-c", script]);
    assert_in_order(
        &program.prepare(&mut command).run().success().stderr,
        &["SIGSEGV", "checkout", "crash_numba.py:7"],
    );
}

#[test]
fn julia() {
    check_crash(&programs::julia());
    check_busy(&busy(programs::julia(), "busy.jl", true));
}

#[test]
fn node() {
    check_crash(&programs::node());
    check_busy(&busy(programs::node(), "busy.js", false));
}

#[test]
fn jvm() {
    let mut program = programs::jvm();
    // Its handler faults many times more while it writes its log, and then aborts.
    assert_in_order(
        &check_crash(&program),
        &["with SIGSEGV at address 0x8", "#0 ", "checkout", "#1 "],
    );
    tool("javac")
        .arg("-d")
        .arg(program.scratch.root())
        .arg(fixture("stacks/Busy.java"))
        .run()
        .success();
    (*program.command.last_mut().unwrap(), program.line) = ("Busy".into(), Some("Busy.java"));
    check_busy(&program);
}

#[test]
fn luajits_samples_go_from_a_trace_to_main() {
    let script =
        "local sum = 0 while os.clock() < 0.5 do for n = 1, 1e7 do sum = sum + n % 7 end end";
    let program =
        Program::new(vec![tool("luajit").get_program().into()], None).with(&["-e", script]);
    program.under(&["profile", "-o", "out.folded", "--"]).run().success();
    let stacks = fs::read_to_string(program.scratch.path("out.folded")).unwrap();
    let count = |line: &&str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    let hottest = stacks.lines().max_by_key(count).unwrap();
    assert_in_order(hottest, &[";main", ";lua_pcall", ";??"]);
}

fn check_linker(linker: &[OsString], before_arguments: &[&str]) {
    let mut program = Program::new(linker.into(), Some("busy.c"));
    program.scratch.build(
        "gcc",
        &[fixture("stacks/busy.c")],
        &["-g", "-O1", "-fPIC", "-c"],
        "busy.o",
    );
    program = program.with(&["busy.o"]).with(before_arguments);
    check_busy(&program);
    check_crash(&program.with(&[" -1"]));
}

#[test]
fn llvm_jitlink() {
    check_linker(&[tool("llvm-jitlink").get_program().into()], &["--args", "busy"]);
}

#[test]
fn jitscope_run() {
    check_linker(&[jitscope_path().into(), "run".into()], &["--"]);
}
