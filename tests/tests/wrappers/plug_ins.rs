//! Scripts and plug-ins that expect to run at each rendezvous, and engines that bend the interface.

use jitscope_tests::{Run, assert_in_order, fixture};

use crate::support::{Engine, assert_same, wrapped};

#[test]
fn a_hook_on_new_object_files_runs_before_their_code() {
    let engine = Engine::build();
    let hook = "python gdb.events.new_objfile.connect(lambda event: \
        event.new_objfile.lookup_global_symbol('f030') and gdb.Breakpoint('f030'))";
    assert_same(engine.gdb(&[hook, "run"], "each:0:40"), &["Breakpoint 1, f030 ("]);

    // One that gdb has loaded before jitscope's script.
    engine.0.write(".gdbinit", hook);
    let mut plain = jitscope_tests::tool("gdb");
    plain.current_dir(engine.0.root()).env("HOME", engine.0.root()).env_remove("XDG_CONFIG_HOME");
    let session = wrapped(plain.args([
        "-batch",
        "-ex",
        "run",
        "--args",
        "./engine",
        "load:100:400",
        "each:30:31",
    ]))
    .run();
    assert_in_order(&session.stdout, &["Breakpoint 1, f030 ("]);
    assert_eq!(session.stderr.matches("not being merged, because a script acts").count(), 1);
}

#[test]
fn a_reader_sees_the_engine_as_it_is_at_each_rendezvous() {
    let engine = Engine::build();
    let flags = ["-shared", "-fPIC", "-DCOMPILING=(0x200000000 + 256 * 999)"];
    let reader = engine.0.build("gcc", &[fixture("wrappers/reader.c")], &flags, "reader.so");
    let load = format!("jit-reader-load {}", reader.display());
    let name = "python print(gdb.block_for_pc(0x200001e01).function)";
    let commands = [&load, "break checkpoint", "run", name];
    assert_same(engine.gdb(&commands, "load:0:40 mark"), &["read_30"]);
    // gdb walks the list again when it loads one, and must find nothing new there.
    let commands = ["break checkpoint", "run", &load, "continue", name, "info functions ^f01"];
    assert_same(engine.gdb(&commands, "load:0:20 mark load:20:40 mark"), &["read_30", "f019"]);
}

#[test]
fn an_engine_need_keep_no_list() {
    let engine = Engine::build();
    let orders = "loose load:0:40 drop:5 place:105:5 pause:3 pause:105";
    let commands = ["break checkpoint", "run", "bt", "c", "bt", "info functions ^f00"];
    assert_same(engine.gdb(&commands, orders), &["f003 (", "f105 ("]);
    let commands = ["b checkpoint", "run", "bt 3", "c", "bt 3"];
    assert_same(engine.lldb(&commands, orders), &["`f003(", "`f105("]);
}

#[test]
fn an_engine_may_use_one_entry_again_without_unregistering_it() {
    let engine = Engine::build();
    let commands = ["break checkpoint", "run", "info line *0x200000300", "bt"];
    assert_same(engine.gdb(&commands, "loose load:0:20 place:3:50 pause:3"), &["m003.c", "f003 ("]);
}
