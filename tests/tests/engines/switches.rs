//! What is set, for which programs, and what is left behind.

use std::fs;

use jitscope_tests::{Run, assert_in_order, gdb, jitscope, lldb, tool, wrapped};

use crate::programs::{self, Program, perf_files, pid_in};

fn node(arguments: &[&str]) -> Program {
    Program::new(vec![tool("node").get_program().into()], None).with(arguments)
}

const PRINT_OPTIONS: [&str; 2] =
    ["-p", "String.fromCharCode(62) + process.report.getReport().header.commandLine.slice(1)"];

#[test]
fn switches_are_added_to_the_users_own_and_named_in_one_line() {
    let program = node(&["--no-interpreted-frames-native-stack"]).with(&PRINT_OPTIONS);
    for mut debugger in [program.gdb(&["run"]), program.lldb(&["run"], &[])] {
        let shown = debugger.run().success();
        assert_in_order(&shown.stdout, &[">--perf-basic-prof,--logfile", "--no-interpreted"]);
        let said: Vec<_> =
            shown.stderr.lines().filter(|line| line.starts_with("jitscope:")).collect();
        assert!(
            matches!(said[..], [line] if line.contains("--perf-basic-prof") && !line.contains("stack")),
            "{said:?}"
        );
    }
}

#[test]
fn nodes_workers_can_be_given_its_options() {
    let script = "for (const options of [{}, { env: {} }, { execArgv: process.execArgv }])
        new (require('worker_threads').Worker)('console.log(process.execArgv)', { eval: true, ...options })";
    let program = node(&["--no-warnings", "workers.js"]);
    program.scratch.write("workers.js", script);
    // The second cache cannot be made.
    for cache in [program.scratch.root(), "/dev/null".as_ref()] {
        let mut stacks = jitscope();
        stacks.args(["stacks", "--"]).args(&program.command).current_dir(program.scratch.root());
        let shown = stacks.env("XDG_CACHE_HOME", cache).run().success().stdout;
        assert_eq!(shown, "[ '--no-warnings' ]\n".repeat(3));
    }
}

#[test]
fn the_user_can_have_none_set() {
    let program = node(&PRINT_OPTIONS);
    for mut debugger in [program.gdb(&["run"]), program.lldb(&["run"], &[])] {
        let shown = debugger.env("JITSCOPE_ENGINES", "off").run().success().text();
        assert!(shown.contains(">-p") && !shown.contains("jitscope:"), "{shown}");
        let refused = debugger.env("JITSCOPE_ENGINES", "0").run().status(125);
        assert_in_order(&refused.stderr, &["JITSCOPE_ENGINES", "`off`"]);
    }
}

#[test]
fn a_program_that_only_has_an_engines_name_gets_nothing() {
    let source = r#"#include <stdio.h>
        int main(int count, char **words, char **variables) {
            while (*variables) puts(*variables++);
            printf("count: %d\n", count);
        }"#;
    let shown = |name| {
        let text = Program::from_c(name, source).gdb(&["run"]).run().success().text();
        let is_settled = |line: &&str| !line.contains("jitscope-test") && !line.contains("exited");
        text.lines().filter(is_settled).collect::<Vec<_>>().join("\n")
    };
    let expected = shown("plain");
    assert!(expected.contains("count: 1"));
    for name in ["node", "julia", "java", "python3", "php", "ruby", "dotnet", "bun"] {
        assert_eq!(shown(name), expected, "{name}");
    }
}

#[test]
fn only_the_files_that_we_asked_for_are_removed() {
    let fork = "console.log('child', require('child_process').spawnSync(process.execPath, \
        [...process.report.getReport().header.commandLine.slice(1, -2), '-p', 'process.pid']).stdout + 'ended'); process.abort()";
    let ours = node(&["-e", fork]);
    let shown = ours.gdb(&["run", "info inferiors"]).run().stdout;
    let child = shown.split_once("child ").unwrap().1.lines().next().unwrap();
    assert!(perf_files(&pid_in(&shown)).is_empty() && perf_files(child).is_empty());
    let shown = ours.lldb(&["run"], &[]).run().stdout;
    assert!(
        perf_files(shown.split_once("Process ").unwrap().1.split(' ').next().unwrap()).is_empty()
    );
    assert_eq!(fs::read_dir(ours.scratch.root()).unwrap().count(), 0);

    let theirs =
        node(&["--perf-basic-prof", "-e", "process.abort()"]).gdb(&["run", "info inferiors"]).run();
    let dumped = Program::new(ours.command[..1].into(), None).with(&[
        "--max-heap-size=16",
        "-e",
        "process.abort()",
    ]);
    let dumped = dumped.gdb(&["run", "info inferiors", "gcore /dev/null"]).run();
    for kept in [theirs, dumped] {
        let [map] = &perf_files(&pid_in(&kept.stdout))[..] else { panic!("{}", kept.text()) };
        fs::remove_file(map).unwrap();
    }
}

#[test]
fn stacks_and_profile_remove_the_files_of_every_descendant() {
    let script = "const { execFileSync } = require('child_process');
        const flags = process.report.getReport().header.commandLine.slice(1, -2).join(' ');
        const line = `${process.execPath} ${flags} -p \"'grandchild ' + process.pid\"; true`;
        console.log(execFileSync('sh', ['-c', line]).toString())";
    let program = node(&["-e", script]);
    for command in ["stacks", "profile"] {
        let shown = jitscope().args([command, "--"]).args(&program.command).run().success().stdout;
        let grandchild = shown.split_once("grandchild ").unwrap().1.lines().next().unwrap();
        assert!(perf_files(grandchild).is_empty(), "{command}");
    }
}

#[test]
fn numba_leaves_no_debug_build_in_a_cache() {
    let program = programs::numba();
    assert_in_order(&program.gdb(&["run"]).run().text(), &["crash_numba.py:7"]);
    assert_eq!(fs::read_dir(program.scratch.root()).unwrap().count(), 1);

    let shown = program.gdb(&["run"]).env("NUMBA_CACHE_DIR", "cache").run().text();
    assert_in_order(&shown, &["checkout", "not NUMBA_DEBUGINFO=1, since NUMBA_CACHE_DIR is set"]);
    assert!(program.scratch.path("cache").exists() && !shown.contains("crash_numba.py:7"));
}

#[test]
fn attaching_too_late_names_the_switch() {
    let script = "function spin() { require('fs').readSync(0, Buffer.alloc(1)); } console.log('ready'); spin()";
    let mut node = tool("node").args(["--always-sparkplug", "-e", script]).background();
    node.await_stdout("ready");
    for debugger in [gdb(&["backtrace 1"]), lldb(&["bt 1"])] {
        let shown = wrapped(&debugger).args(["-p", &node.id().to_string()]).run().stderr;
        assert_in_order(&shown, &["the frames of node have no names", "--perf-basic-prof"]);
    }
}
