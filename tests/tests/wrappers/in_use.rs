//! Code that the user is in, or has a breakpoint in, while the engine replaces its neighbours.

use jitscope_tests::{Run, Scratch, assert_in_order, fixture};

use crate::support::{Engine, assert_same, entries_listed, wrapped};

const BT: &str = "thread backtrace -c 4";
/// Module 5 goes, and another takes its place and is called.
const REPLACE: &str = "drop:5 place:105:5 pause:105";

#[test]
fn a_breakpoint_that_is_set_in_merged_code_outlives_a_neighbour() {
    let engine = Engine::build();
    let orders = format!("load:0:40 mark {REPLACE} call:12 call:13 call:14");
    let set = ["set breakpoint pending off", "break f012", "break *f013", "break m014.c:4"];
    let rest = ["continue", "bt", "continue", "continue", "continue"];
    let commands = [&["break checkpoint", "run"][..], &set, &rest].concat();
    assert_same(engine.gdb(&commands, &orders), &["f105 (", "f012 (", "f013 (", "f014 ("]);
    let commands = ["b checkpoint", "run", "b f012", "b m014.c:4", "c", BT, "c", "c"];
    assert_same(engine.lldb(&commands, &orders), &["`f105(", "`f012(", "`f014("]);
}

#[test]
fn lldb_keeps_a_breakpoint_by_address_or_says_that_it_has_not() {
    let engine = Engine::build();
    let commands =
        ["b checkpoint", "run", "breakpoint delete 1", "breakpoint set -a 0x200000c00", "c"];
    assert_same(engine.lldb(&commands, "load:0:40 mark drop:5 each:50:60 call:12"), &["`f012("]);
    let commands = ["b checkpoint", "run", "breakpoint set -a 0x200000c00", "c", BT];
    let session = wrapped(&engine.lldb(&commands, &format!("load:0:40 mark {REPLACE}"))).run();
    assert_in_order(&session.stderr, &["set by address", "0x200000c00", "set it again"]);
    assert_in_order(&session.stdout, &["`f105("]);
}

#[test]
fn finish_from_an_outer_frame_outlives_a_neighbour() {
    let engine = Engine::build();
    let orders = "load:0:40 mark inside:3 mark drop:5 place:105:5 back pause:105";
    let commands = ["break checkpoint", "run", "continue", "up 2", "finish", "continue", "bt"];
    let mut gdb = engine.gdb(&commands, orders);
    gdb.env("MALLOC_PERTURB_", "165");
    assert_same(gdb, &["f003 (", "Value returned", "f105 ("]);
    let commands = ["b checkpoint", "run", "c", "up 2", "finish", "c", BT];
    assert_same(engine.lldb(&commands, orders), &["`f003(", "step out", "`f105("]);
}

#[test]
fn so_does_finish_in_a_thread_that_was_running() {
    let engine = Engine::build();
    let orders = "load:0:40 park:3 mark drop:5 place:105:5 unpark back";
    let out =
        "python while gdb.selected_frame().name() != 'f003': gdb.selected_frame().older().select()";
    let commands =
        ["break checkpoint", "run", "thread 2", out, "finish", "info symbol 0x200000500"];
    let session = wrapped(&engine.gdb(&commands, orders)).env("MALLOC_PERTURB_", "165").run();
    assert_in_order(&session.stdout, &["Value returned is $1 = 1", "f105 in section"]);
    assert_eq!(session.stderr, "");
}

#[test]
fn stepping_into_merged_code_gives_it_an_entry_of_its_own() {
    let engine = Engine::build();
    let orders = "load:0:40 mark inside:3 drop:5 place:105:5 back pause:105";
    let commands =
        ["break checkpoint", "run", "tbreak call_inside", "c", "step", "finish", "c", "bt"];
    assert_same(engine.gdb(&commands, orders), &["f003 (", "Value returned", "f105 ("]);
    let commands =
        ["b checkpoint", "run", "tbreak call_inside", "c", "step", "b f012", "finish", "c", BT];
    assert_same(engine.lldb(&commands, orders), &["`f003(", "step out", "`f105("]);
}

#[test]
fn a_watchpoint_stops_at_each_write_between_registrations() {
    let engine = Engine::build();
    let commands = ["break checkpoint", "run", "watch total", "c", "c", "c", "maint info jit"];
    let orders = "mark load:0:20 bump load:20:40 bump drop:5 bump";
    let values = ["Old value = 0\nNew value = 1", "Old value = 1\nNew value = 2", "New value = 3"];
    assert_same(engine.gdb(&commands[..6], orders), &values);
    let shown = wrapped(&engine.gdb(&commands, orders)).run().success().stdout;
    assert!((2..10).contains(&entries_listed(&shown)), "{shown}");
}

#[test]
fn a_watchpoint_on_a_local_outlives_what_the_engine_does_meanwhile() {
    let engine = Engine::build();
    let orders = "load:0:40 inside:3 mark load:40:80 drop:5 place:105:5 pause:105 back";
    let commands = ["break checkpoint", "run", "up 2", "watch answer", "c", "bt", "c", "c"];
    assert_same(engine.gdb(&commands, orders), &["f105 (", "New value = 6", "left the block"]);
}

#[test]
fn code_that_is_entered_under_such_a_watchpoint_gets_an_entry_of_its_own() {
    let engine = Engine::build();
    let orders = "load:0:40 inside:3 mark inside:30 mark drop:29 place:129:29 back pause:129 back";
    let first = ["break checkpoint", "run", "up 2", "watch answer", "c"];
    let commands = [&first[..], &["up 2", "finish", "c", "bt", "c"]].concat();
    let plain = engine.gdb(&commands, orders);
    let warnings = wrapped(&plain).run().stderr;
    assert!(!warnings.contains("JIT code"), "{warnings}");
    assert_same(plain, &["f030 (", "Value returned", "f129 (", "New value = 6"]);
}

#[test]
fn a_watchpoint_on_a_variable_that_merged_code_defines_outlives_that_entry() {
    let source = "int vNNN __attribute__((section(\".text\"))) = 1;
                  int fNNN(int x, int (*back)(int)) { return back(x); }";
    let engine = Engine::of("mNNN.c", source);
    let orders = "load:0:40 mark drop:5 place:105:5 mark place:212:12";
    let commands =
        ["break checkpoint", "run", "set var v012 = 7", "watch v012", "c", "p v105", "c"];
    let mut gdb = engine.gdb(&commands, orders);
    gdb.env("MALLOC_PERTURB_", "165");
    assert_same(gdb, &["$1 = 1", "Old value = 7"]);
}

#[test]
fn a_breakpoint_waits_for_its_function_to_be_compiled_again() {
    let engine = Engine::build();
    let orders = "load:0:40 mark drop:5 pause:3 place:5:60 load:40:60 place:105:5 call:105 call:5";
    let commands = ["break checkpoint", "run", "break f005", "c", "c", "bt 1", "c"];
    assert_same(engine.gdb(&commands, orders), &["checkpoint", "f005 (x=5", "total 220"]);
}

#[test]
fn a_breakpoint_is_inserted_again_in_code_that_takes_the_place_of_its_own() {
    // By itself gdb misses both, and goes on to put bytes of the old code into the new.
    let engine = Engine::build();
    let commands = ["break f005", r#"dprintf f105,"in f105\n""#, "run", "c", "c"];
    let orders = "load:0:40 call:5 drop:5 place:5:5 call:5 drop:5 place:105:5 call:105";
    let shown = wrapped(&engine.gdb(&commands[..], orders)).run().success().stdout;
    assert_in_order(&shown, &["f005 (x=5", "f005 (x=5", "in f105", "total 230"]);
}

#[test]
fn each_frame_shows_its_own_modules_types() {
    let source = r#"struct Row { char nNNN; };
        extern "C" int fNNN(int x, int (*back)(int)) { Row row = {7}; return back(x) + row.nNNN; }"#;
    let engine = Engine::of("mNNN.cpp", source);
    let look = ["up 2", "frame variable row"];
    let commands = [&["b checkpoint", "run", "c"][..], &look, &["c"], &look].concat();
    assert_same(
        engine.lldb(&commands, "load:0:40 mark pause:2 pause:3"),
        &["(n002 = ", "(n003 = "],
    );
}

#[test]
fn a_breakpoint_in_code_that_cannot_be_written_is_refused_aloud() {
    let scratch = Scratch::new();
    let program = scratch.build("gcc", &[fixture("wrappers/read_only.c")], &["-g"], "read_only");
    let session = |kind: &str| {
        let set = format!("{kind} managed");
        let mut gdb = jitscope_tests::gdb(&["break compiled", "run", &set, "continue"]);
        wrapped(gdb.arg(&program)).run()
    };
    assert_in_order(&session("break").stderr, &["cannot insert the breakpoint", "hbreak"]);
    assert_in_order(&session("hbreak").stdout, &["Breakpoint 2, ", "in managed ()"]);
}
