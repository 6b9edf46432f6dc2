//! gdb-multiarch and lldb in linked and in described code, through qemu's stub.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::aarch64::{self, SYSROOT};
use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb, tool, workspace};

/// Runs `program` under qemu's stub, and then `debugger`. The stub would listen on every interface,
/// so the two get a network of their own.
fn debug(scratch: &Scratch, program: &[OsString], options: &str, debugger: &mut Command) -> String {
    let quote = |word: &std::ffi::OsStr| format!("'{}' ", word.display());
    let qemu = aarch64::qemu();
    let usual: String = qemu.get_args().map(quote).collect();
    let program: String = program.iter().map(|word| quote(word)).collect();
    let script = format!(
        "ip link set lo up
         qemu-aarch64 {usual} {options} -g 1234 {program} &
         until ss -Hltn | grep -q :1234; do sleep 0.05; done
         \"$@\" 2>&1; wait"
    );
    let mut command = tool("unshare");
    command.args(["--user", "--map-root-user", "--net", "sh", "-ec", &script, "sh"]);
    command.arg(debugger.get_program()).args(debugger.get_args());
    command.env_remove("DEBUGINFOD_URLS").env_remove("RUST_LOG").current_dir(scratch.root());
    command.run().text()
}

/// Counts each rendezvous with breakpoint 1.
fn in_gdb(scratch: &Scratch, program: &[OsString], commands: &[&str]) -> String {
    let sysroot = format!("set sysroot {SYSROOT}");
    let start =
        [&sysroot, "target remote :1234", "break __jit_debug_register_code", "ignore 1 1000"];
    let mut debugger = tool("gdb-multiarch");
    debugger.args(gdb(&[&start, commands].concat()).get_args()).arg(&program[0]);
    // Before qemu 8 the stub does not tell gdb which bits are a signature, even for native code.
    debug(scratch, program, "-cpu max,pauth=off", &mut debugger)
}

fn in_lldb(scratch: &Scratch, program: &[OsString], commands: &[&str]) -> String {
    let start = [
        &format!("platform select remote-linux --sysroot {SYSROOT}"),
        &format!("target create '{}'", program[0].display()),
        "settings set plugin.process.gdb-remote.packet-timeout 120",
        "gdb-remote 1234",
        "breakpoint set --name __jit_debug_register_code --auto-continue true",
    ];
    debug(scratch, program, "", &mut lldb(&[&start, commands].concat()))
}

/// `jitscope run` on the bundled example, whose return addresses are signed.
fn hello(scratch: &Scratch, compiler: &str, way: &str) -> Vec<OsString> {
    for name in ["main", "shapes"] {
        let source = workspace().join(format!("examples/hello/{name}.c"));
        let flags = ["-g", "-c", "-mbranch-protection=standard"];
        aarch64::build(scratch, compiler, &[source], &flags, &format!("{name}.o"));
    }
    let words = format!("run shapes.o main.o {way}");
    [aarch64::jitscope_path().into()].into_iter().chain(words.split(' ').map(Into::into)).collect()
}

const BATCHED: &str = "--one-at-a-time --auto-register=off";

#[test]
fn gdb_stops_in_linked_code() {
    let scratch = Scratch::new();
    let commands = [
        "set backtrace past-main",
        "break shapes.c:7",
        "continue",
        "print scaled",
        "next",
        "print measured",
        "backtrace",
        "info breakpoints 1",
        "continue",
    ];
    let expected = [
        "area (shape=..., scale=2) at",
        "$1 = {width = 6, height = 14}",
        "8\t  return scaled.width",
        "$2 = 42",
        " in main () at",
        "main.c:7",
        "jitscope_executor::",
        "already hit 1 time\n",
        "exited normally",
    ];
    assert_in_order(&in_gdb(&scratch, &hello(&scratch, "gcc", BATCHED), &commands), &expected);
}

#[test]
fn lldb_stops_in_linked_code() {
    let scratch = Scratch::new();
    let commands = [
        "breakpoint set -f shapes.c -l 7",
        "continue",
        "frame variable",
        "next",
        "target variable measured",
        "bt",
        "breakpoint list --brief 1",
        "continue",
    ];
    let expected = [
        "scale=2) at shapes.c:7",
        "scaled = (width = 6, height = 14)",
        "at shapes.c:8",
        "measured = 42",
        "`main at main.c:7",
        "jitscope_executor::",
        "hit count = 1 ",
        "exited with status = 0",
    ];
    assert_in_order(&in_lldb(&scratch, &hello(&scratch, "clang", BATCHED), &commands), &expected);
}

#[test]
fn both_step_through_a_lazy_stub() {
    let scratch = Scratch::new();
    let program = hello(&scratch, "gcc", "--lazy");
    let text = in_gdb(&scratch, &program, &["break main.c:7", "continue", "step", "backtrace 2"]);
    assert_in_order(&text, &["#0  area (shape=..., scale=2)", "#1 ", " in main ()"]);
    let commands = ["breakpoint set -f main.c -l 7", "continue", "step", "bt 2", "continue"];
    let text = in_lldb(&scratch, &program, &commands);
    assert_in_order(&text, &["bt 2", "`area(shape=", "frame #1", "`main at main.c:7"]);
}

fn engine(scratch: &Scratch, library: &Path) -> PathBuf {
    let include = format!("-I{}", workspace().join("capi/include").display());
    let sources = [fixture("aarch64/engine.c"), library.into()];
    aarch64::build(scratch, "gcc", &sources, &["-g", &include, "-Wl,--gc-sections"], "engine")
}

#[test]
fn both_stop_in_described_code() {
    let scratch = Scratch::new();
    let program = [engine(&scratch, &aarch64::c_library()).into()];

    let commands =
        ["break toy_99.toy:3", "continue", "info locals", "backtrace", "info break 1", "continue"];
    let expected = [
        "toy_99 (n=20) at toy_99.toy:3",
        "next = 21",
        " in outer (n=2)",
        " in toy_7 (n=1) at toy_7.toy:3",
        " in main ()",
        "already hit 1 time\n",
        "exited normally",
    ];
    assert_in_order(&in_gdb(&scratch, &program, &commands), &expected);

    let commands =
        ["b toy_99.toy:3", "continue", "frame variable", "bt", "breakpoint list -b 1", "continue"];
    let expected = [
        "toy_99(n=20) at toy_99.toy:3",
        "next = 21",
        "`outer(n=2)",
        "`toy_7(n=1) at toy_7.toy:3",
        "`main at",
        "hit count = 1 ",
        "exited with status = 0",
    ];
    assert_in_order(&in_lldb(&scratch, &program, &commands), &expected);
}
