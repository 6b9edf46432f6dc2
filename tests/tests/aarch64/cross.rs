//! `jitscope run` with a controller of one CPU and an executor of the other.

use std::os::unix::fs::symlink;

use jitscope_rpc_schema::handshake::{Hello, MAGIC};
use jitscope_tests::{Outcome, Run, Scratch, aarch64, fixture, jitscope, jitscope_path};
use jitscope_transport::frame;

use crate::object;

/// With no `--sysroot` but what `words` has.
fn run(scratch: &Scratch, words: &str) -> Outcome {
    let mut command = jitscope();
    command.current_dir(scratch.root()).env_remove("CC").env_remove("CXX");
    command.args(["run", "--executor", &format!("exec:{}", aarch64::executor(""))]);
    command.args(words.split(' ')).run()
}

const THROWS: &str = r#"
    #include <cmath>
    #include <iostream>
    int main(int argc, char **) {
        try { throw std::cbrt(argc * 27.0L); } catch (long double root) { std::cout << root + argc; }
    }"#;

#[test]
fn sources_are_compiled_for_the_executor_and_its_libraries_are_found() {
    let scratch = Scratch::new();
    scratch.write("throws.cpp", format!("#include <arm_neon.h>{THROWS}"));
    assert_eq!(run(&scratch, "throws.cpp").success().stdout, "4");
}

#[test]
fn an_aarch64_controller_drives_an_executor_on_this_machine() {
    let scratch = Scratch::new();
    let throws = scratch.object("throws.cpp", THROWS, &[]);
    let executor = format!("exec:'{}' executor --stdio", jitscope_path().display());
    let mut controller = aarch64::qemu();
    controller.arg(aarch64::jitscope_path()).args(["run", "--lazy", "--executor", &executor]);
    assert_eq!(controller.arg(throws).args(["-lstdc++", "-lm"]).run().success().stdout, "4");
}

#[test]
fn a_file_for_the_wrong_machine_is_refused_by_name() {
    let scratch = Scratch::new();
    object(&scratch, "main.c", "int f(void); int main(void) { return f(); }", &[]);
    scratch.object("f.c", "int f(void) { return 0; }", &[]);
    scratch.archive("rcs", "f.a", &["f.o"]);
    scratch.build("gcc", &["f.c"], &["-shared"], "f.so");
    scratch.build("clang", &["f.c"], &["-c", "--target=aarch64_be-linux-gnu"], "big.o");
    scratch.build("clang", &["f.c"], &["-c", "--target=aarch64-linux-gnu_ilp32"], "narrow.o");
    let (ours, known) = ("x86-64; the executor runs AArch64", "links only for x86-64 and AArch64");
    for (words, name, cause) in [
        ("f.o", "f.o", ours),
        ("f.a", "f.a(f.o)", ours),
        ("f.so --lazy", "f.so", ours),
        ("big.o", "big.o", &format!("big-endian AArch64; jitscope {known}")),
        ("narrow.o", "narrow.o", &format!("AArch64 ILP32; jitscope {known}")),
    ] {
        let said = run(&scratch, &format!("main.o {words}")).status(125).stderr;
        assert_eq!(said, format!("error: {name}: built for another architecture, {cause}\n"));
    }
    let mut command = aarch64::run_remotely("");
    let said = command.env("CC", "gcc").arg(scratch.path("f.c")).arg("-lm").run().status(125);
    assert!(said.stderr.contains(&format!("f.c: built for another architecture, {ours}")));
}

#[test]
fn scripts_and_links_in_a_sysroot_stay_inside_it() {
    let scratch = Scratch::new();
    let main = "int f(void), g(void), h(void); int main(void) { return f() + g() + h(); }";
    object(&scratch, "main.c", main, &[]);
    scratch.write("root/usr/lib/aarch64-linux-gnu/libf.so", "GROUP ( /opt/f.o )");
    for (name, value) in [("f", 1), ("g", 2), ("h", 4)] {
        let text = format!("int {name}(void) {{ return {value}; }}");
        object(&scratch, &format!("root/opt/{name}.c"), &text, &[]);
    }
    symlink("/opt/g.o", scratch.path("root/usr/lib/libg.a")).unwrap();
    run(&scratch, "--sysroot=root main.o -lf -lg -L=/opt -l:h.o").status(7);

    let said = run(&scratch, "--sysroot root main.o -lsqlite3").status(125).stderr;
    assert!(said.contains("root/usr/lib/aarch64-linux-gnu") && !said.contains("x86_64"), "{said}");
    let said = run(&scratch, "--sysroot absent main.o").status(125).stderr;
    assert!(said.contains("cannot use absent as the sysroot: No such file"), "{said}");
}

#[test]
fn an_executor_that_cannot_be_linked_for_is_named() {
    let scratch = Scratch::new();
    let hello = Hello { triple: "riscv64-unknown-linux-gnu".into(), ..Hello::ours() };
    scratch.write("hello", [&MAGIC[..], &frame::encode(&hello).unwrap()].concat());
    let mut command = jitscope();
    // Like a real executor, it stays to read our greeting.
    let executor = "--executor=exec:cat hello; cat >/dev/null";
    command.current_dir(scratch.root()).args(["run", executor, "a.o"]);
    let said = command.run().status(125).stderr;
    let ours = "x86_64-unknown-linux-gnu or aarch64-unknown-linux-gnu";
    let expected = format!("the executor targets {}, this controller {ours}\n", hello.triple);
    assert!(said.ends_with(&expected), "{said}");
}

#[test]
fn branches_reach_across_more_than_128_mib() {
    let scratch = Scratch::new();
    let flags = ["-O2", "-fno-toplevel-reorder", "-c"];
    // The assembly comes after the functions before it, so the sections are in their numbers' order.
    let far = aarch64::build(&scratch, "gcc", &[fixture("aarch64/far.c")], &flags, "far.o");
    let said = aarch64::run_locally().arg(far).run().success().stdout;
    let mut lines = Vec::from_iter(said.lines());
    lines.sort();
    assert_eq!(lines, ["4 22 202", "first 1", "first 10", "first 100"]);
}
