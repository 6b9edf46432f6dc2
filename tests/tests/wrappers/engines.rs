//! Real engines, unmodified.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb, python_tool, tool};

use crate::support::{assert_same, entries_listed, wrapped};

fn under_gdb(commands: &[&str], program: &[impl AsRef<OsStr>]) -> Command {
    let mut gdb = gdb(commands);
    gdb.arg("--args").args(program);
    gdb
}

fn under_lldb(commands: &[&str], program: &[impl AsRef<OsStr>]) -> Command {
    let mut lldb = lldb(commands);
    // Indexing the engine's own symbols is most of such a session.
    lldb.args([
        "-O",
        "settings set target.preload-symbols false",
        "-k",
        "bt 40",
        "-k",
        "kill",
        "-k",
        "quit",
    ]);
    lldb.arg("--").args(program);
    lldb
}

fn python(script: &str, argument: &str) -> [PathBuf; 3] {
    [python_tool("bin/python"), fixture(script), argument.into()]
}

#[test]
fn llvm_jitlink_stops_by_qualified_and_mangled_names() {
    let scratch = Scratch::new();
    let mut program =
        vec![tool("llvm-jitlink").get_program().into(), PathBuf::from("--num-threads=0")];
    program.extend(scratch.numbered_objects(20));
    let calls: String =
        (0..20).map(|it| format!("int f{it:05}(int); x = f{it:05}(x);\n")).collect();
    let all = format!("int all(int x) {{\n{calls}return x; }}");
    let shapes = "namespace geo { struct Box { int side; int area(int scale) const; };\n\
        int Box::area(int scale) const { return side * side * scale; } }";
    let main = "namespace geo { struct Box { int side; int area(int) const; }; }\n\
        extern \"C\" int all(int); int main() { return geo::Box{all(0)}.area(2) != 800; }";
    for (name, text) in [("all.c", &*all), ("shapes.cpp", shapes), ("main.cpp", main)] {
        program.push(scratch.object(name, text, &["-fPIC"]));
    }

    for name in ["geo::Box::area(int) const", "_ZNK3geo3Box4areaEi"] {
        let set = format!("break {name}");
        let commands =
            [&set, "break m00007.c:2", "run", "bt 3", "finish", "continue", "print *this"];
        assert_same(
            under_gdb(&commands, &program),
            &["f00007 (x=7)", "all (", "$1 = 8", "side = 20"],
        );
    }
    let commands =
        ["b Box::area", "b m00007.c:2", "run", "bt 3", "continue", "frame variable this->side"];
    assert_same(under_lldb(&commands, &program), &["`f00007(x=7)", "`all(", "side = 20"]);
}

#[test]
fn llvmlite_stops_in_one_of_many_modules() {
    let program = python("wrappers/many_modules.py", "30");
    let commands = [
        "break step_20",
        "break cell_29.toy:3",
        "run",
        "bt 1",
        "continue",
        "info line cell_3.toy:3",
    ];
    assert_same(
        under_gdb(&commands, &program),
        &["step_20 ()", "step_29 () at cell_29.toy:3", "<step_3+"],
    );
    let commands = ["b step_20", "b cell_29.toy:3", "run", "bt 1", "continue", "b cell_3.toy:3"];
    assert_same(under_lldb(&commands, &program), &["`step_20", "at cell_29.toy:3", "`step_3 "]);
}

#[test]
fn wasmtime_and_llvmlite_stop_in_one_process() {
    let program = python("wrappers/wasm_modules.py", "12");
    let commands = [
        "break double_3",
        "break double_11",
        "run",
        "info args",
        "continue",
        "info functions ^double_",
    ];
    assert_same(under_gdb(&commands, &program), &["double_3 (", "double_11 (", "double_7"]);
    let commands = ["b double_11", "run", "b double_7"];
    assert_same(under_lldb(&commands, &program), &["`double_11(", "`double_7"]);

    let commands =
        ["break wasm_double", "break llvmlite_triple", "run", "continue", "maint info jit"];
    let shown =
        wrapped(&under_gdb(&commands, &python("inspect/engines.py", "no-wait"))).run().stdout;
    assert_in_order(&shown, &["wasm_double (", "llvmlite_triple () at triple.py:42"]);
    assert!(entries_listed(&shown) >= 2);
}

#[test]
fn nodes_frames_are_named_from_its_perf_map() {
    let scratch = Scratch::new();
    let (node, script) = (tool("node"), fixture("inspect/nested.js"));
    let flags = [
        "--perf-basic-prof",
        "--no-turbo-inlining",
        "--interpreted-frames-native-stack",
        "--no-opt",
    ];
    let program =
        [&[node.get_program()][..], &flags.map(OsStr::new), &[script.as_os_str()]].concat();
    for plain in
        [under_gdb(&["run", "bt 40", "info inferiors"], &program), under_lldb(&["run"], &program)]
    {
        let shown = wrapped(&plain).current_dir(scratch.root()).run().stdout;
        let pid = shown.rsplit_once("rocess ").unwrap().1.split_whitespace().next().unwrap();
        std::fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
        assert_in_order(&shown, &["innermost", "middle", "outermost"]);
    }
}
