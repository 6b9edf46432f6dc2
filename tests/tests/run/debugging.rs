//! Stock gdb and lldb on `jitscope run`: from the start, attached later, and in a core.

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, jitscope_path, lldb, workspace};

use crate::{command, in_gdb, in_lldb};

/// The bundled example, as `main.o` and `shapes.o`.
fn hello(compiler: &str, flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for name in ["main", "shapes"] {
        let source = workspace().join(format!("examples/hello/{name}.c"));
        scratch.build(compiler, &[source], &[&["-g", "-c"], flags].concat(), &format!("{name}.o"));
    }
    scratch
}

/// Each compiler with each form of DWARF, and each way of linking with at least one of them.
const FORMS: [(&str, &[&str], &str); 8] = [
    ("gcc", &[], ""),
    ("gcc", &["-gdwarf-4", "-fdebug-types-section"], "--one-at-a-time"),
    ("gcc", &["-gz", "-g3"], "--one-at-a-time --auto-register off"),
    ("gcc", &["-gsplit-dwarf"], "--one-at-a-time --auto-register off"),
    ("clang", &[], "--lazy"),
    ("clang", &["-gdwarf-4", "-gsplit-dwarf"], ""),
    ("clang", &["-gz=zstd", "-gdwarf64"], "--one-at-a-time --auto-register off"),
    ("clang", &["-gsplit-dwarf", "-ffunction-sections"], "--one-at-a-time --auto-register off"),
];

#[test]
fn gdb_breaks_prints_steps_and_unwinds() {
    let commands = [
        "break shapes.c:7",
        "run",
        "print scaled",
        "print measured",
        "next",
        "print measured",
        "backtrace -past-main",
        "finish",
        "continue",
    ];
    for (compiler, flags, way) in FORMS {
        let text = in_gdb(&hello(compiler, flags), &commands, &format!("shapes.o main.o {way}"));
        let expected = [
            "area (shape=..., scale=2) at",
            "$1 = {width = 6, height = 14}",
            "$2 = 41",
            "8\t  return scaled.width",
            "$3 = 42",
            "#1 ",
            " in main () at",
            "main.c:7",
            "jitscope_executor::",
            "jitscope::dispatch",
            "Value returned is $4 = 84",
            "exited normally",
        ];
        assert_in_order(&format!("{compiler} {flags:?}\n{text}"), &expected);
    }
}

#[test]
fn lldb_breaks_prints_steps_and_unwinds() {
    let commands = [
        "breakpoint set -f shapes.c -l 7",
        "run",
        "frame variable",
        "target variable measured",
        "next",
        "expression measured",
        "bt",
        "continue",
    ];
    for (compiler, flags, way) in FORMS {
        let text = in_lldb(&hello(compiler, flags), &commands, &format!("shapes.o main.o {way}"));
        let expected = [
            "scale=2) at shapes.c:7",
            "shape = (width = 3, height = 7)",
            "scaled = (width = 6, height = 14)",
            "measured = 41",
            "at shapes.c:8",
            "= 42",
            "frame #1",
            "`main at main.c:7",
            "jitscope_executor::",
            "jitscope::dispatch",
            "exited with status = 0",
        ];
        assert_in_order(&format!("{compiler} {flags:?}\n{text}"), &expected);
    }
}

#[test]
fn both_debuggers_follow_a_run_that_compiles_its_sources() {
    let scratch = Scratch::new();
    let folder = workspace().join("examples/hello");
    let sources = format!("{0}/main.c {0}/shapes.c", folder.display());
    assert_in_order(&in_gdb(&scratch, &["break shapes.c:7", "run"], &sources), &["area (shape"]);
    assert_in_order(&in_lldb(&scratch, &["b shapes.c:7", "run"], &sources), &["`area(shape"]);
}

#[test]
fn gdb_sees_a_spawned_executor_when_attached_later_and_in_its_core() {
    let scratch = Scratch::new();
    scratch.build("gcc", &[fixture("run/waits.c")], &["-g", "-c"], "waits.o");
    let mut program = command(&scratch, &["--executor", "spawn", "waits.o"]).background();
    let pid = program.await_stdout("pid ");
    assert_ne!(pid, program.id().to_string());
    let core = scratch.path("core");
    let look = ["thread 1", "backtrace", "print answer"];
    let expected = ["wait_here (depth=3) at", "waits.c:1", "main () at", "waits.c:16", "$1 = 42"];

    let dump = format!("gcore {}", core.display());
    let live = gdb(&[&look[..], &[&dump]].concat()).args(["--pid", &pid]).run();
    assert_in_order(&live.text(), &expected);
    program.send("\n");
    program.finish().success();

    assert_in_order(&gdb(&look).arg(jitscope_path()).arg(&core).run().text(), &expected);
    // lldb looks for the descriptor in a core only when told to.
    let mut post_mortem = lldb(&["bt"]);
    post_mortem.args(["-O", "settings set plugin.jit-loader.gdb.enable on", "--core"]).arg(&core);
    assert_in_order(
        &post_mortem.arg(jitscope_path()).run().text(),
        &["wait_here(depth=3)", "waits.c:16"],
    );
}

#[test]
fn the_options_choose_what_debuggers_are_told() {
    let scratch = hello("gcc", &[]);
    scratch.build("gcc", &[workspace().join("examples/hello/main.c")], &["-c"], "bare.o");
    let commands = ["break area", "run", "backtrace 3"];
    let session = |arguments| in_gdb(&scratch, &commands, arguments);

    assert_in_order(
        &session("bare.o shapes.o"),
        &["#0  area (shape", "in main ()\n", "jitscope_executor::"],
    );
    let symbols = session("main.o shapes.o --debug-info symbols");
    assert_in_order(&symbols, &["#0 ", "in area ()\n", "in main ()\n", "jitscope_executor::"]);
    assert_in_order(&session("main.o shapes.o --debug-info none"), &["exited normally"]);
    let required = session("bare.o shapes.o --require-debug-sections");
    assert_in_order(&required, &["#0  area (shape", "in ?? ()\n", "jitscope_executor::"]);

    let alone =
        crate::run(&scratch, "shapes.o bare.o --one-at-a-time --require-debug-sections --stats");
    assert_eq!(crate::statistic(&alone, "rendezvous"), 1);
}

#[test]
fn gdb_prints_thread_local_variables_in_any_model_and_amount() {
    let text = "__thread char pad[PAD] = {1}; __thread int mine = 5;
                void stop(void) {} int main(void) { mine += pad[0]; stop(); }";
    for flags in [["-DPAD=8", "-fPIE"], ["-DPAD=8", "-fPIC"], ["-DPAD=100000", "-fPIC"]] {
        let scratch = Scratch::new();
        scratch.object("tls.c", text, &flags);
        assert_in_order(
            &in_gdb(&scratch, &["break stop", "run", "print mine"], "tls.o"),
            &["$1 = 6"],
        );
    }
}
