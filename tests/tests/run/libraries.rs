//! Real libraries, static and shared, against the native link.

use std::process::Command;

use jitscope_tests::{Run, Scratch, TcpExecutor, fixture};

use crate::{command, run};

fn matches_native_in_every_executor(driver: &str, archive: &str, status: i32) {
    let scratch = Scratch::new();
    scratch.build("gcc", &[fixture(driver)], &["-g", "-c"], "driver.o");
    let archive = format!("/usr/lib/x86_64-linux-gnu/{archive}");
    let inputs = ["driver.o", &archive, "-lm"];
    let expected = Command::new(scratch.build("gcc", &inputs, &[], "native")).run().status(status);

    for way in ["--executor=local", "--executor=spawn", "--lazy"] {
        assert_eq!(command(&scratch, &inputs).arg(way).run(), expected, "{way}");
    }
    let listener = TcpExecutor::start();
    assert_eq!(command(&scratch, &inputs).args(listener.options()).run(), expected, "TCP");
}

#[test]
fn sqlite() {
    matches_native_in_every_executor("run/sqlite.c", "libsqlite3.a", 19);
}

#[test]
fn lua() {
    matches_native_in_every_executor("run/lua.c", "liblua5.4.a", 11);
}

#[test]
fn zlib() {
    matches_native_in_every_executor("run/zlib.c", "libz.a", 3);
}

/// A program that returns `which()`, and two libraries called `which` that give 1 and 2.
fn rival_libraries() -> Scratch {
    let scratch = Scratch::new();
    scratch.object("main.c", "int which(void); int main(void) { return which(); }", &[]);
    scratch.write("lib/shared.c", "int which(void) { return 1; }");
    scratch.build("gcc", &["lib/shared.c"], &["-shared", "-fPIC"], "lib/libwhich.so");
    scratch.object("static.c", "int which(void) { return 2; }", &[]);
    scratch.archive("rcs", "lib/libwhich.a", &["static.o"]);
    scratch
}

#[test]
fn libraries_are_found_and_ranked_as_cc_does() {
    let scratch = rival_libraries();
    scratch.write("lib/libscript.so", "/* a stand-in */ INPUT(libwhich.a)");
    for (arguments, expected) in [
        ("main.o -Llib -lwhich", 1),
        ("main.o -l which -L lib", 1),
        ("main.o -Llib -l:libwhich.a", 2),
        ("main.o -Llib -lscript", 2),
        ("main.o lib/libwhich.so lib/libwhich.a", 1),
        ("main.o lib/libwhich.a -Llib -lwhich", 2),
        ("main.o -Llib -lwhich lib/libwhich.a -lc -lpthread -ldl", 1),
    ] {
        assert_eq!(run(&scratch, arguments).status, expected, "{arguments}");
    }
}

#[test]
fn a_named_library_comes_before_libc() {
    let scratch = Scratch::new();
    scratch.object("main.c", "int rand(void); int main(void) { return rand(); }", &[]);
    scratch.write("dice.c", "int rand(void) { return 4; }");
    scratch.build("gcc", &["dice.c"], &["-shared", "-fPIC"], "libdice.so");
    run(&scratch, "main.o libdice.so").status(4);
}

#[test]
fn thread_local_variables_of_a_library_work_in_every_model() {
    let scratch = Scratch::new();
    scratch.write("lib.c", "__thread int pad = 1, shared = 20; int get(void) { return shared; }");
    scratch.build("gcc", &["lib.c"], &["-shared", "-fPIC"], "libtls.so");
    let text =
        "extern __thread int shared; int get(void); int main(void) { shared++; return get(); }";
    for flags in [&["-fPIE"][..], &["-fPIC"], &["-fPIC", "-mtls-dialect=gnu2"]] {
        scratch.object("main.c", text, flags);
        run(&scratch, "main.o libtls.so").status(21);
    }
}
