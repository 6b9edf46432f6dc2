//! Backtraces through code that is described only to `__register_frame`, or to nobody.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb};

use crate::support::{entries_listed, wrapped};

fn show(mut debugger: Command, separator: &str, orders: &str) -> String {
    let scratch = Scratch::new();
    let source = [fixture("inspect/registered_frames.c")];
    let engine = scratch.build("gcc", &source, &["-g", "-shared-libgcc"], "engine");
    wrapped(debugger.arg(separator).arg(engine).args(orders.split(' '))).run().success().stdout
}

#[test]
fn both_debuggers_pass_through_them_and_through_what_takes_their_place() {
    // The shim does not ask about a stop that soon repeats an idle one, so the second is elsewhere.
    let orders = "add=1 call drop add=1 call";
    let commands = ["break called", "run", "bt", "delete", "break *called", "continue", "bt"];
    let frames = ["#1 ", " in jit_30000000 ()\n#2 ", " in main ("];
    assert_in_order(&show(gdb(&commands), "--args", orders), &frames.repeat(2));
    let commands = ["b called", "run", "bt", "continue", "bt"];
    let frames = ["frame #1", "`jit_30000000", "frame #2", "engine`main", "frame #3"];
    assert_in_order(&show(lldb(&commands), "--", orders), &frames.repeat(2));
}

#[test]
fn thousands_are_a_few_entries_and_give_way_to_a_name_that_comes_later() {
    let commands = ["break called", "run", "bt", "maint info jit", "continue", "bt 2", "continue"];
    let shown = show(gdb(&commands), "--args", "add=5000 call map call");
    assert_in_order(&shown, &[" in jit_300270e0 ()\n#2 ", " in main (", " in named ()"]);
    assert!((1..20).contains(&entries_listed(&shown)), "{shown}");
}

#[test]
fn code_that_has_an_entry_gets_no_second_one() {
    let scratch = Scratch::new();
    let main = scratch.object("main.c", "int main(void) { __builtin_trap(); }", &[]);
    let mut gdb = gdb(&["run", "bt 1", "maint info jit"]);
    gdb.arg("--args").arg(jitscope_tests::jitscope_path()).arg("run").arg(main);
    let shown = wrapped(&gdb).run().stdout;
    assert_in_order(&shown, &["#0 ", "main ()"]);
    assert_eq!(entries_listed(&shown), 1, "{shown}");
}

#[test]
fn halides_code_is_unwound_by_reading_it_and_no_other_engines_is() {
    let scratch = Scratch::new();
    let flags = ["-O1", "-g", "-fomit-frame-pointer", "-fno-stack-protector"];
    let build = |name| scratch.build("gcc", &[fixture("inspect/bare_code.c")], &flags, name);
    let (halide, other) = (build("libHalide-stand-in"), build("other"));
    let show = |debugger: &mut Command| wrapped(debugger.current_dir(scratch.root())).run().stdout;
    for debugger in [
        gdb(&["run", "bt", "gcore core"]).arg(&halide),
        gdb(&["bt"]).arg(&halide).arg("core"),
        lldb(&["run"]).args(["-k", "bt", "-k", "quit"]).arg(&halide),
    ] {
        let frames = ["#0", "jit_", "#1", "jit_", "#2", "jit_", "#3", "main", "bare_code.c"];
        assert_in_order(&show(debugger), &frames);
    }
    assert_in_order(&show(gdb(&["run", "bt 1"]).arg(other)), &["#0 ", " in ?? ()"]);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_backtrace_from_a_luajit_trace_reaches_main() {
    for arguments in [&[][..], &["in a coroutine"]] {
        let mut lldb = lldb(&["run"]);
        lldb.args(["-k", "bt", "-k", "kill", "-k", "quit"]);
        for debugger in [gdb(&["run", "bt"]).arg("--args"), lldb.arg("--")] {
            debugger
                .arg(jitscope_tests::tool("luajit").get_program())
                .arg(fixture("wrappers/crash_in_trace.lua"));
            let shown = wrapped(debugger.args(arguments)).run().stdout;
            assert_in_order(&shown, &["SIGSEGV", "jit_", "lua_pcall", "lua_cpcall", "main"]);
        }
    }
}
