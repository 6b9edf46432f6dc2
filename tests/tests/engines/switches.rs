//! What is set, for which programs, and what is left behind.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, assert_in_order, gdb, jitscope, lldb, tool, wrapped};

use crate::programs::{self, Program, perf_files, pid_in};

fn node(arguments: &[&str]) -> Program {
    Program::new(vec![tool("node").get_program().into()], None).with(arguments)
}

const STACKS: &[&str] = &["stacks", "--"];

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
    assert_eq!(program.under(STACKS).run().success().stdout, "[ '--no-warnings' ]\n".repeat(3));
}

#[test]
fn a_worker_starts_after_node_has_changed_its_user() {
    let script = "if (process.getuid() == 0) process.setuid(65534);
        new (require('worker_threads').Worker)('console.log(7)', { eval: true })";
    assert_eq!(node(&["-e", script]).under(STACKS).run().success().stdout.trim(), "7");
}

#[test]
fn nodes_snapshots_are_the_same_with_and_without_us() {
    let build = node(&["--snapshot-blob", "start.blob", "--build-snapshot", "start.js"]);
    build.scratch.write("start.js", "globalThis.kept = 'kept'");
    build.under(STACKS).run().success();
    let load = ["--snapshot-blob", "start.blob", "load.js"];
    build.scratch.write("load.js", "console.log(kept)");
    let (mut alone, mut ours) = (tool("node"), jitscope());
    ours.args(["stacks", "--", "node"]);
    for command in [&mut alone, &mut ours] {
        assert_eq!(build.prepare(command.args(load)).run().success().stdout, "kept\n");
    }
}

#[test]
fn a_scripts_options_and_other_programs_variables_are_not_the_engines() {
    let program = node(&["tool", "--prof", "--loglevel=silent"]);
    program.scratch.write("tool", "");
    let said = program.under(STACKS).env("SHELL_OPTIONS", "--login --jitless").run().success();
    assert_eq!(
        (fs::read_dir(program.scratch.root()).unwrap().count(), said.text().as_str()),
        (1, "")
    );
    let said = program.gdb(&["run"]).env("SHELL_OPTIONS", "--login --jitless").run().stderr;
    assert_in_order(&said, &["--interpreted-frames-native-stack", "--logfile=+"]);
}

#[test]
fn numba_gets_no_switch_whose_warnings_would_be_errors() {
    let python = programs::numba().command.remove(0);
    let script = "import numba, numpy; print(numba.njit(lambda a: a + 1)(numpy.zeros(1)))";
    let program = Program::new(vec![python], None).with(&["-W", "error", "-c", script]);
    assert_eq!(program.under(STACKS).run().success().stdout, "[1.]\n");
}

#[test]
#[ignore = "scripts/test-all-engines installs it"]
fn rubys_jit_is_on_just_when_it_would_be() {
    let ruby = programs::ruby().command.remove(0);
    let choices = [
        "",
        "--enable=jit",
        "--enable-jit",
        "--enable yjit",
        "--enable=gems,yjit",
        "--enable=all",
        "--disable-gems",
        "--yjit --yjit-disable",
        "RUBY_YJIT_ENABLE=0",
        "RUBY_YJIT_ENABLE=1",
        "RUBY_ZJIT_ENABLE=1",
        "NODE_OPTIONS=--jitless",
    ];
    for choice in choices {
        let (options, variables): (Vec<_>, Vec<_>) =
            choice.split_whitespace().partition(|word| !word.contains('_'));
        let program = Program::new(vec![ruby.clone()], None).with(&options);
        let program = program.with(&["-e", "p RubyVM::YJIT.enabled?, RubyVM::ZJIT.enabled?"]);
        let mut alone = Command::new(&ruby);
        alone.args(&program.command[1..]);
        let mut profile = jitscope();
        profile.args(["profile", "--"]).args(&program.command);
        let variables = Vec::from_iter(variables.iter().filter_map(|it| it.split_once('=')));
        let [alone, stacks, profile] = [alone, program.under(STACKS), profile]
            .map(|mut command| command.envs(variables.clone()).run().success().stdout);
        assert!(
            stacks == alone && profile.ends_with(&alone),
            "{choice}: {alone} {stacks} {profile}"
        );
    }
}

#[test]
#[ignore = "scripts/test-all-engines installs it"]
fn bun_leaves_nothing_in_its_temporary_folder_and_needs_none() {
    let bun = programs::bun().command.remove(0);
    let program = Program::new(vec![bun], None).with(&["-e", "for (let i = 0; i < 1e8; i++);"]);
    for folder in [program.scratch.root(), "/nonexistent".as_ref()] {
        program.under(STACKS).env("TMPDIR", folder).run().success();
        assert_eq!(fs::read_dir(program.scratch.root()).unwrap().count(), 0);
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
