//! Real `perf record` and `perf report`, beside files that another engine has written.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, tool};

use crate::support::{Linkage, c_host, input};

fn perf(scratch: &Scratch, arguments: &str) -> Command {
    let mut perf = tool("perf");
    // perf keeps a cache of what it has seen under $HOME.
    perf.current_dir(scratch.root()).env("HOME", scratch.root());
    perf.env_remove("JITDUMPDIR").env_remove("DEBUGINFOD_URLS").args(arguments.split(' '));
    perf
}

/// Records the host, and returns its process id.
fn record(scratch: &Scratch, format: &str, options: &[&str]) -> String {
    let host = c_host(scratch, &input("hot_loop.c"), Linkage::Shared, &[]);
    let mut record = perf(scratch, "record -e cpu-clock:u -F 500 -k mono -o perf.data");
    let output = record.args(options).arg(host).arg(format).run().success().stdout;
    output.trim().strip_prefix("process ").unwrap().to_owned()
}

fn hottest(scratch: &Scratch, options: &str) -> String {
    let report = perf(scratch, &format!("report --stdio --quiet {options}")).run().success().stdout;
    report.lines().find(|line| line.contains('%')).expect(&report).to_owned()
}

#[test]
fn the_map_names_a_hot_function() {
    let scratch = Scratch::new();
    let path = format!("/tmp/perf-{}.map", record(&scratch, "map", &[]));
    let hottest = hottest(&scratch, "-i perf.data --sort symbol");
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    assert_in_order(&hottest, &["hot_loop"]);
    assert_in_order(&map, &["1000 10 other_engine\n", " 1e earlier name\n", " 9 hot_loop\n"]);
}

#[test]
fn jitdump_gives_a_hot_functions_line() {
    let scratch = Scratch::new();
    let process = record(&scratch, "jitdump", &[]);
    perf(&scratch, "inject --jit -i perf.data -o jit.data").run().success();
    let hottest = hottest(&scratch, "-i jit.data --sort symbol,srcline");
    assert_in_order(&hottest, &["hot_loop", "hot.toy:12"]);
    let theirs = fs::read_to_string(scratch.path(&format!("jit-{process}.dump"))).unwrap();
    assert_eq!(theirs, "1000 10 other_engine\n");
}

#[test]
fn jitdump_lets_perf_unwind_through_a_function() {
    let scratch = Scratch::new();
    record(&scratch, "jitdump", &["--call-graph=dwarf,1024"]);
    perf(&scratch, "inject --jit -i perf.data -o jit.data").run().success();
    let stacks = perf(&scratch, "script -i jit.data --no-inline -F ip,sym").run().success().stdout;
    let stacks: Vec<_> = stacks.split("\n\n").filter(|stack| stack.contains("hot_loop")).collect();
    assert!(!stacks.is_empty());
    stacks.into_iter().for_each(|stack| assert_in_order(stack, &["hot_loop\n", " main\n"]));
}
