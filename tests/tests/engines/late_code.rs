//! Code that is written after it is announced, that runs after it is withdrawn, or that only a file names.

use std::fs;

use jitscope_tests::{Run, assert_in_order, fixture, gdb, wrapped};

use crate::programs::{self, Program, perf_files, pid_in};

fn engine(way: &str) -> Program {
    Program::from_c("engine", &fs::read_to_string(fixture("engines/late.c")).unwrap()).with(&[way])
}

/// Has both debuggers stop in each of the functions with these `numbers`, and then run to the end.
fn assert_stops(way: &str, numbers: &[u32]) {
    let (engine, names) =
        (engine(way), Vec::from_iter(numbers.iter().map(|it| format!("jitted{it}"))));
    let breaks: Vec<_> = names.iter().map(|name| format!("b {name}")).collect();
    let resumes = ["run"].into_iter().chain(names.iter().map(|_| "continue"));
    let commands: Vec<_> = breaks.iter().map(String::as_str).chain(resumes).collect();
    for (mut debugger, mark, end) in [
        (engine.gdb(&commands), " in ", "exited normally"),
        (engine.lldb(&commands, &[]), "`", "status = 0"),
    ] {
        let stops: Vec<_> =
            names.iter().map(|name| format!("{mark}{name}")).chain([end.into()]).collect();
        assert_in_order(
            &debugger.run().success().stdout,
            &Vec::from_iter(stops.iter().map(String::as_str)),
        );
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_breakpoint_survives_code_that_is_written_and_called_at_once() {
    assert_stops("unwritten", &[1, 4]);
}

#[test]
fn more_do_than_there_are_debug_registers_if_another_thread_calls_them() {
    assert_stops("unwritten-for-a-thread", &[0, 1, 2, 3, 4, 5]);
}

#[test]
fn julia_stops_in_a_callee() {
    let mut julia = programs::julia();
    let script = "@noinline function leaf(n)\n n > 1000 && println(n)\n n + 1\nend\n@noinline top(n) = leaf(n) + 1\ntop(1)";
    *julia.command.last_mut().unwrap() = julia.scratch.write("calls.jl", script).into();
    let commands = ["b calls.jl:2", "run"];
    for mut debugger in [julia.gdb(&commands), julia.lldb(&commands, &[])] {
        assert_in_order(&debugger.run().stdout, &["reakpoint 1", "julia_leaf"]);
    }
}

#[test]
fn a_pending_breakpoint_waits_for_a_perf_map() {
    assert_stops("map", &[0, 5]);
}

#[test]
fn withdrawn_code_keeps_its_name_until_its_memory_changes() {
    for (way, has_name) in [("withdrawn", true), ("withdrawn-and-reused", false)] {
        let (engine, commands) = (engine(way), ["b called", "run", "continue", "bt 2"]);
        for mut debugger in [engine.gdb(&commands), engine.lldb(&commands, &[])] {
            let shown = debugger.run().stdout;
            assert_eq!(shown.contains("jitted1"), has_name, "{shown}");
        }
    }
}

#[test]
fn a_core_that_is_opened_by_a_command_has_the_names_of_its_perf_map() {
    let engine = engine("map");
    let pid =
        pid_in(&engine.gdb(&["b called", "run", "gcore dump", "info inferiors"]).run().stdout);
    let commands =
        ["file engine", "core-file dump", "core-file dump", "bt 2", "info functions jitted0"];
    let shown = engine.prepare(&mut wrapped(&gdb(&commands))).run().stdout;
    perf_files(&pid).into_iter().for_each(|file| fs::remove_file(file).unwrap());
    assert_in_order(&shown, &["#1 ", "jitted0"]);
    assert_eq!(shown.matches("  jitted0").count(), 1, "{shown}");
}
