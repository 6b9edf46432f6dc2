//! The options of links and remotes, and crash reports, from C.

use std::process::Command;

use jitscope_tests::{Run, Scratch, TcpExecutor, assert_in_order, jitscope_path, tool};

use crate::support::{Linkage, c_host, input};

#[test]
fn c_sets_options_debugs_an_executor_and_has_its_crash_reported() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("options.c"), Linkage::Shared, &[]);
    let library = "int answer(void) { return 1; } int ask(void) { return answer(); }";
    scratch.build("gcc", &[scratch.write("asks.c", library)], &["-shared", "-fPIC"], "libasks.so");
    let program =
        "static int started; __attribute__((constructor)) static void f(void) { started++; }
        int is_started(void) { return started; } int answer(void) { return 2; }";
    scratch.build("gcc", &[scratch.write("plain.c", program)], &["-c"], "plain.o");
    scratch.object("seven.c", "int seven(void) { return 7; }", &[]);
    std::fs::create_dir_all(scratch.path("root/usr/lib")).unwrap();
    let mut archiver = tool("ar");
    archiver.args(["rcs", "root/usr/lib/libseven.a", "seven.o"]);
    archiver.current_dir(scratch.root()).run().success();

    let executor = TcpExecutor::start();
    let options = executor.options();
    let mut command = Command::new(host);
    command.current_dir(scratch.root()).arg(jitscope_path());
    command.args(options.iter().map(|option| option.split_once('=').unwrap().1));
    let report = command.run().status(139).stderr;
    assert_in_order(&report, &["SIGSEGV at address 0x4", " in main at ", "options.c"]);
}
