//! An engine with a hundred entries that no debugger can read by itself.

use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, jitscope, lldb, tool};

use crate::support::wrapped;

fn build(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[fixture("wrappers/own_format.c")], &["-g"], "engine")
}

#[test]
fn inspect_warns_once_for_them_all() {
    let scratch = Scratch::new();
    let mut engine = Command::new(build(&scratch)).background();
    engine.await_stdout("registered");
    let listing = jitscope().args(["inspect", "--pid", &engine.id().to_string()]).run().success();
    assert_eq!(listing.stderr.matches("ELF").count(), 1, "{}", listing.stderr);
    assert_in_order(&listing.stderr, &["ELF file (and 99 more like it)"]);
}

#[test]
fn gdb_gives_one_warning() {
    let scratch = Scratch::new();
    let session = wrapped(gdb(&["break registered", "run"]).arg(build(&scratch))).run().success();
    assert_eq!(session.stderr.lines().count(), 1, "{}", session.stderr);
    assert_in_order(&session.stderr, &["format of its own", "jit-reader-load"]);
}

#[test]
fn damaged_ones_give_a_few_warnings_under_both_wrappers() {
    let scratch = Scratch::new();
    let (program, commands) = (build(&scratch), ["b registered", "run damaged", "kill"]);
    for mut debugger in [gdb(&commands), lldb(&commands)] {
        let warnings = wrapped(debugger.arg(&program)).run().success().stderr;
        assert_eq!(warnings.matches("JIT entry").count(), 3, "{warnings}");
        assert_in_order(&warnings, &["any more like it will not be shown"]);
    }
}

#[test]
fn the_engines_plug_in_gets_them_all_whenever_it_is_loaded() {
    let scratch = Scratch::new();
    let (program, source) = (build(&scratch), [fixture("wrappers/own_format_reader.c")]);
    let reader = scratch.build("gcc", &source, &["-shared", "-fPIC"], "reader.so");
    let load = format!("jit-reader-load {}", reader.display());
    let names = "python print(*(gdb.block_for_pc(0x10000 + 16 * n).function for n in (0, 99)))";
    for commands in
        [[&load, "break registered", "run", names], ["break registered", "run", &load, names]]
    {
        let shown = wrapped(gdb(&commands).arg(&program)).run().success().stdout;
        assert_in_order(&shown, &["read_0 read_99"]);
    }

    // gdb loads this one before jitscope's script.
    scratch.write(".gdbinit", &load);
    let mut gdb = tool("gdb");
    gdb.env("HOME", scratch.root()).env_remove("XDG_CONFIG_HOME");
    gdb.args(["-batch", "-ex", "break registered", "-ex", "run", "-ex", names]).arg(&program);
    assert_in_order(&wrapped(&gdb).run().success().stdout, &["read_0 read_99"]);
}
