//! The C library: its calls, its errors, and exceptions.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, tool};

use crate::support::{
    Linkage, assert_debuggable, c_host, in_gdb, in_lldb, input, libgcc_has_list, libraries,
    tables_of, with_jitscope,
};

#[test]
fn mistakes_get_a_code_and_a_message_and_text_in_memory_is_listed() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("calls.c"), Linkage::Shared, &[]);
    let outcome = Command::new(&host).env("TMPDIR", scratch.root()).run().success();
    assert_eq!(outcome.text(), "caller: typed typed.toy:3\n");
    assert_eq!(std::fs::read_dir(scratch.root()).unwrap().count(), 1, "the source was left");

    let commands = ["b typed.toy:3", "run", "continue"];
    assert_in_order(&in_gdb(&commands, &[&host]), &["3\tthe third line", "exited normally"]);
    assert_in_order(&in_lldb(&commands, &[&host]), &["-> 3", "the third line", "status = 0"]);
}

#[test]
fn a_session_links_calls_and_unloads_here_or_in_a_child() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("session.c"), Linkage::Shared, &[]);
    let [library, client] = ["library", "client"].map(|name| {
        scratch.build("gcc", &[input(&format!("{name}.c"))], &["-c", "-g"], &format!("{name}.o"))
    });
    for executor in ["local", "spawn"] {
        let mut command = Command::new(&host);
        command.current_dir(scratch.root()).arg(executor).arg(&library).arg(&client);
        assert_eq!(with_jitscope(&mut command).run().success().text(), "result 42\nlazily 6\n");
    }
    assert_debuggable(&[&host, &"local", &library, &client], "scaled", "library.c", "client");
}

fn tables_while_throwing(flags: &[&str]) -> u32 {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("throw.cpp"), Linkage::Static, flags);
    tables_of(&mut Command::new(host))
}

#[test]
fn exceptions_pass_through_with_libgcc() {
    assert_eq!(tables_while_throwing(&[]), if libgcc_has_list() { 9 } else { 601 });
}

#[test]
fn exceptions_pass_through_with_llvms_libunwind() {
    assert_eq!(tables_while_throwing(&["-Wl,--no-as-needed", "-l:libunwind.so.1"]), 9);
}

#[test]
fn the_shared_library_exports_its_header_and_the_two_symbols() {
    let mut nm = tool("nm");
    nm.args(["--dynamic", "--defined-only", "--just-symbols"])
        .arg(libraries().join("libjitscope.so"));
    let exported = nm.run().success().stdout;
    let header = std::fs::read_to_string(libraries().join("../include/jitscope.h")).unwrap();
    let others: Vec<_> =
        exported.lines().filter(|name| !header.contains(&format!("{name}("))).collect();
    assert_eq!(others, ["__jit_debug_descriptor@@JITSCOPE", "__jit_debug_register_code@@JITSCOPE"]);
}
