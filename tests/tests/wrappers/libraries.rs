//! Engines that come and go among other libraries.

use jitscope_tests::{Run, assert_in_order, fixture, gdb, lldb};

use crate::support::{Engine, assert_same, wrapped};

#[test]
fn an_engine_is_found_in_the_gap_that_an_older_library_left() {
    let engine = Engine::build();
    let scratch = &engine.0;
    scratch.build("gcc", &[fixture("wrappers/plug_ins.c")], &["-g"], "host");
    let filler = [scratch.write("filler.c", "char room[1 << 20];")];
    for name in ["a.so", "b.so", "c.so"] {
        scratch.build("gcc", &filler, &["-shared", "-fPIC"], name);
    }
    let host = "./host ./a.so ./b.so - ./second.so ./c.so - - ./second.so".split(' ');

    let mut session = gdb(&["break f007", "run", "continue", "continue"]);
    session.current_dir(scratch.root()).arg("--args").args(host.clone());
    let stops = ["f007 (x=4", "f007 (x=8", "exited normally"];
    assert_in_order(&wrapped(&session).run().stdout, &stops);

    let mut session = lldb(&["breakpoint set -n f007", "run", "frame variable x"]);
    session.current_dir(scratch.root()).arg("--").args(host);
    assert_same(session, &["x = 4"]);
}
