//! Real libraries, static and shared, against the native link.

use std::process::Command;

use jitscope_tests::{Run, Scratch, TcpExecutor, fixture, tool};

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
fn competing_libraries() -> Scratch {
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
    let scratch = competing_libraries();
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

fn shared(scratch: &Scratch, name: &str, text: &str, more: &[&str]) {
    let (source, file) = (format!("{name}.c"), format!("lib{name}.so"));
    scratch.write(&source, text);
    let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{file}")];
    scratch.build("gcc", &[&[source.as_str()], more].concat(), &flags, &file);
}

#[test]
fn the_first_library_to_define_a_name_wins() {
    let scratch = Scratch::new();
    let main = "int which(void), rand(void); int main(void) { return 10 * which() + rand(); }";
    scratch.object("main.c", main, &[]);
    for number in ["1", "2"] {
        let text =
            format!("int which(void) {{ return {number}; }} int rand(void) {{ return {number}; }}");
        shared(&scratch, number, &text, &[]);
    }
    shared(&scratch, "uses2", "int which(void); int other(void) { return which(); }", &["lib2.so"]);
    for (libraries, expected) in
        [("-l1 -l2", 11), ("-l2 -l1", 22), ("-luses2 -l1 -l2", 11), ("-luses2 -l2 -l1", 22)]
    {
        assert_eq!(
            run(&scratch, &format!("main.o -L. {libraries}")).status,
            expected,
            "{libraries}"
        );
    }
}

fn matches_native(scratch: &Scratch, inputs: &str, expected: i32) {
    let files: Vec<_> = inputs.split(' ').collect();
    let native = scratch.build("g++", &files, &["-Wl,-rpath,$ORIGIN"], "native");
    Command::new(native).run().status(expected);
    for way in ["--executor=local", "--executor=spawn", "--one-at-a-time", "--lazy"] {
        assert_eq!(run(scratch, &format!("{inputs} {way}")).status, expected, "{way}");
    }
}

#[test]
fn a_weak_definition_replaces_a_librarys_and_a_common_one_gives_way() {
    let scratch = Scratch::new();
    let library =
        "int count = 5; int hook(void) { return 1; } int get(void) { return 10 * count + hook(); }";
    shared(&scratch, "hooks", library, &[]);
    let main = "int count, get(void); __attribute__((weak)) int hook(void) { return 2; }
        int main(void) { count++; return get(); }";
    scratch.object("main.c", main, &["-fcommon"]);
    matches_native(&scratch, "main.o libhooks.so", 62);
    scratch.object("main.c", main, &["-fno-common"]);
    matches_native(&scratch, "main.o libhooks.so", 12);
}

#[test]
fn inline_variables_are_shared_with_a_library_and_other_thread_locals_replaced() {
    let scratch = Scratch::new();
    let inline = "inline thread_local int depth; inline int calls; void enter();";
    scratch.write(
        "lib.cc",
        format!("{inline} thread_local int plain; void enter() {{ depth++, calls += 10; }}"),
    );
    scratch.build("g++", &["lib.cc"], &["-std=c++17", "-shared", "-fPIC"], "libdepth.so");
    let main = format!("{inline} int sum(); int main() {{ depth += 2; enter(); return sum(); }}");
    let sum = format!("{inline} int sum() {{ return depth + calls; }}");
    for flag in ["-fPIE", "-fPIC"] {
        scratch.object("main.cc", &main, &["-std=c++17", flag]);
        scratch.object("sum.cc", &sum, &["-std=c++17", flag]);
        matches_native(&scratch, "sum.o main.o libdepth.so", 13);
        // In this order the two are linked apart.
        run(&scratch, "main.o sum.o libdepth.so --lazy").status(13);
    }
    let plain = "__thread int plain = 4; int get(void) { return plain; }
        __attribute__((weak)) void _Z5enterv(void); void *optional = _Z5enterv;";
    scratch.object("plain.c", plain, &[]);
    run(&scratch, "main.o sum.o plain.o libdepth.so").status(13);
    // By then the library has been bound to its own.
    scratch.object(
        "late.c",
        "__thread int plain; void _Z5enterv(void); int late(void) { _Z5enterv(); }",
        &[],
    );
    let refusal = run(&scratch, "--one-at-a-time sum.o late.o libdepth.so").status(125).stderr;
    assert!(
        refusal.contains("`plain` is defined twice, in late.o and in libdepth.so"),
        "{refusal}"
    );
    // A library that is wanted only weakly has no say.
    run(&scratch, "plain.o libdepth.so --entry get").status(4);
}

#[test]
fn a_library_may_need_one_that_is_named_after_it() {
    let scratch = Scratch::new();
    scratch.object("main.c", "int top(void); int main(void) { return top(); }", &[]);
    shared(&scratch, "base", "int base(void) { return 5; }", &[]);
    // One says what it needs, where the loader would not look, and the other does not say.
    shared(
        &scratch,
        "mid",
        "int base(void); int mid(void) { return base() + 1; }",
        &["libbase.so"],
    );
    shared(&scratch, "top", "int mid(void); int top(void) { return mid() + 1; }", &[]);
    for libraries in ["-ltop -lmid -lbase", "-lmid -ltop -lbase", "-lbase -lmid -ltop"] {
        run(&scratch, &format!("main.o -L. {libraries}")).status(7);
    }
    let refusal = run(&scratch, "main.o -L. -ltop -lbase").status(125).stderr;
    assert!(refusal.contains("libtop.so: undefined symbol: mid"), "{refusal}");
}

#[test]
fn a_source_gets_the_cpp_library_that_its_compiler_was_told_to_use() {
    let scratch = Scratch::new();
    scratch.write("main.cc", "int which(); int main() { return which(); }");
    shared(&scratch, "c++", "int _Z5whichv(void) { return 6; }", &[]);
    let compiler = format!("{} -stdlib=libc++", tool("clang++").get_program().display());
    command(&scratch, &["main.cc", "-L."]).env("CXX", compiler).run().status(6);
}

#[test]
fn a_named_library_comes_before_libc() {
    let scratch = Scratch::new();
    scratch.object("main.c", "int rand(void); int main(void) { return rand(); }", &[]);
    shared(&scratch, "dice", "int rand(void) { return 4; }", &[]);
    run(&scratch, "main.o libdice.so").status(4);
}

#[test]
fn thread_local_variables_of_a_library_work_in_every_model() {
    let scratch = Scratch::new();
    let library = "__thread int pad = 1, shared = 20; int get(void) { return shared; }";
    shared(&scratch, "tls", library, &[]);
    let text =
        "extern __thread int shared; int get(void); int main(void) { shared++; return get(); }";
    for flags in [&["-fPIE"][..], &["-fPIC"], &["-fPIC", "-mtls-dialect=gnu2"]] {
        scratch.object("main.c", text, flags);
        run(&scratch, "main.o libtls.so").status(21);
    }
}
