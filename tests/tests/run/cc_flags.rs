//! The flags of a cc command line have the effect that they have there.

use jitscope_tests::{Run, Scratch, assert_in_order, tool};

use crate::{command, run};

/// Fails unless `line` prints `wanted`, both linked by `compiler` and under `jitscope run`.
#[track_caller]
fn alike(scratch: &Scratch, compiler: &str, line: &str, wanted: &str) {
    let words = Vec::from_iter(line.split_whitespace());
    let native = scratch.build(compiler, &words, &[], "native");
    let mut native = std::process::Command::new(native);
    assert_eq!(native.current_dir(scratch.root()).run().success().stdout, wanted, "{line}");
    let mut ours = command(scratch, &words);
    assert_eq!(
        ours.env("CC", tool(compiler).get_program()).run().success().stdout,
        wanted,
        "{line}"
    );
}

/// `empty.o`, and `libplugins.a` and `libshared.so`, whose constructors print their names.
fn plugins() -> Scratch {
    let scratch = Scratch::new();
    scratch.object("empty.c", "int main(void) {}", &[]);
    for name in ["first", "second", "shared"] {
        let text = format!(
            "int puts(const char *); __attribute__((constructor)) void {name}(void) {{ puts(\"{name}\"); }}"
        );
        scratch.object(&format!("{name}.c"), &text, &["-fPIC"]);
    }
    scratch.archive("rcs", "libplugins.a", &["first.o", "second.o"]);
    scratch.build("gcc", &["shared.o"], &["-shared"], "libshared.so");
    scratch
}

#[test]
fn compiler_flags_reach_each_source() {
    let scratch = Scratch::new();
    scratch.write("inc/settings.h", "#define Y 2");
    scratch.write("forced.h", "#include <stdio.h>");
    let text = r#"#include <settings.h>
        int main(void) { printf("%d %d %d %ld %d %d\n", X, Y, __OPTIMIZE__, __STDC_VERSION__, _REENTRANT, (char)-1); }"#;
    scratch.write("main.c", text);
    for (compiler, line) in [
        ("gcc", "-O2 -g -DX=1 -Iinc -include forced.h -std=c11 -pthread -funsigned-char main.c"),
        (
            "clang",
            "main.c -Os -D X=3 -UX -D X=1 -isystem inc -includeforced.h -std=gnu11 -pthread -funsigned-char -Wall -rdynamic",
        ),
    ] {
        alike(&scratch, compiler, line, "1 2 1 201112 1 255\n");
    }
    scratch.write("unused.c", "int main(void) { int idle; }");
    assert_in_order(&run(&scratch, "-Wall -Werror unused.c").status(125).stderr, &["idle"]);
    run(&scratch, "-flto -MMD -Wl,-O1,--gc-sections,-z,now -z relro unused.c").success();
}

#[test]
fn a_language_and_a_standard_go_to_the_right_files() {
    let scratch = Scratch::new();
    scratch.write("part.txt", "extern \"C\" long cpp() { return __cplusplus; }");
    scratch.object("three.c", "int three = 3;", &[]);
    let line = "-std=c++14 -std=c99 -x c++ part.txt -x none three.o -xc -";
    let mut program = command(&scratch, &Vec::from_iter(line.split(' '))).background();
    program.send(
        "#include <stdio.h>\nlong cpp(void); extern int three;
        int main(void) { printf(\"%ld %ld %d\", cpp(), __STDC_VERSION__, three); }",
    );
    assert_eq!(program.finish().success().stdout, "201402 199901 3");
}

#[test]
fn a_flag_brings_the_runtime_that_the_compiler_would_link() {
    let scratch = Scratch::new();
    let text = r#"#include <stdio.h>
        int main(void) {
            int threads = 0;
            #pragma omp parallel num_threads(3) reduction(+ : threads)
            threads++;
            volatile float tiny = 1e-38f;
            printf("%d %g\n", threads, tiny / 1000 * 1e38);
        }"#;
    scratch.write("team.c", text);
    for compiler in ["gcc", "clang"] {
        alike(&scratch, compiler, "-fopenmp -ffast-math team.c", "3 0\n");
    }
    scratch.object("team.c", text, &["-fopenmp", "-ffast-math"]);
    alike(&scratch, "gcc", "team.o -fopenmp -Ofast", "3 0\n");
}

#[test]
fn counts_are_left_in_the_current_folder() {
    let scratch = Scratch::new();
    let text = "void tick(void) {}\nint main(void) { for (int i = 0; i < 5; i++) tick(); }\n";
    scratch.write("src/main.c", text);
    for (compiler, flag) in [("gcc --coverage", "-O0"), ("gcc", "--coverage")] {
        command(&scratch, &[flag, "src/main.c"]).env("CC", compiler).run().success();
        let report = tool("gcov").current_dir(scratch.root()).args(["--stdout", "main.gcda"]).run();
        assert_in_order(&report.success().stdout, &[" 5:    1:void tick"]);
        std::fs::remove_file(scratch.path("main.gcda")).unwrap();
    }
}

#[test]
fn linker_flags_choose_archive_members() {
    let scratch = plugins();
    for (line, wanted) in [
        ("empty.o -Wl,--whole-archive libplugins.a -Wl,--no-whole-archive", "first\nsecond\n"),
        ("empty.o -Wl,--push-state,-whole-archive,--pop-state libplugins.a", ""),
        ("-u second empty.o libplugins.a", "second\n"),
        ("-Xlinker --undefined -Xlinker first empty.o -Wl,-(,-L.,-lplugins,-)", "first\n"),
        ("-Wl,--undefined=absent -Wl,-u -Wl,second empty.o -L . -l plugins", "second\n"),
    ] {
        alike(&scratch, "gcc", line, wanted);
    }
    std::fs::rename(scratch.path("libshared.so"), scratch.path("libplugins.so")).unwrap();
    alike(&scratch, "gcc", "-ufirst empty.o -L. -Wl,-Bstatic -lplugins -Wl,-Bdynamic", "first\n");
    assert_eq!(run(&scratch, "empty.o -L=. -l=plugins").success().stdout, "shared\n");
}

#[test]
fn a_library_is_loaded_only_as_needed() {
    let scratch = plugins();
    scratch.object("user.c", "void shared(void); int main(void) { shared(); }", &[]);
    scratch.archive("rcs", "libuser.a", &["user.o"]);
    for (line, wanted) in [
        ("empty.o -Wl,--as-needed ./libshared.so -lm", ""),
        ("empty.o -Wl,--as-needed -lm -Wl,--no-as-needed ./libshared.so", "shared\n"),
        ("-Wl,--as-needed libuser.a ./libshared.so", "shared\nshared\n"),
    ] {
        alike(&scratch, "gcc", line, wanted);
    }
}

#[test]
fn names_are_wrapped_and_defined() {
    let scratch = Scratch::new();
    let main = r#"#include <stdio.h>
        int value(void), member(void), other(void);
        int old(void) { return 1; }
        int main(void) { printf("%d %d %d %d\n", value(), member(), other(), old()); }"#;
    let wrappers = r#"int __real_value(void), __real_main(void), puts(const char *);
        int __wrap_value(void) { return 10 * __real_value(); }
        int __wrap_main(void) { return puts("first"), __real_main(); }
        int fresh(void) { return 7; }"#;
    scratch.object("main.c", main, &["-fPIC"]);
    scratch.object("wrappers.c", wrappers, &[]);
    scratch.object("value.c", "int value(void) { return 2; }", &[]);
    scratch.object("member.c", "int value(void); int member(void) { return value() + 1; }", &[]);
    scratch.archive("rcs", "lib.a", &["value.o", "member.o"]);
    let line = "main.o wrappers.o lib.a -Wl,--wrap=value,--wrap,main \
                -Wl,--defsym=other=fresh,--defsym,old=fresh";
    alike(&scratch, "gcc", line, "first\n20 21 7 7\n");
    assert_eq!(run(&scratch, &format!("--lazy {line}")).success().stdout, "first\n20 21 7 7\n");

    let text = "extern char limit[], *volatile at; char *volatile at = limit;
                int main(void) { return (long)at != 0x40; }";
    scratch.object("number.c", text, &[]);
    run(&scratch, "number.o -Wl,--defsym=limit=0x40").success();
}

#[test]
fn a_flag_that_cannot_be_honoured_is_named() {
    let scratch = Scratch::new();
    scratch.object("empty.c", "int main(void) {}", &[]);
    for (flags, named) in [
        ("-o out", "cannot honour -o"),
        ("-static", "cannot honour -static"),
        ("-m32", "cannot honour -m32"),
        ("-quiet", "cannot honour -quiet"),
        ("-Wl,--version-script=v.map", "--version-script"),
        ("-Wl,--defsym=a=b+4", "--defsym a=b+4"),
        ("-Wl,-z,muldefs", "-z muldefs"),
        ("-fno-such-thing", "-fno-such-thing"),
        ("-Wl,-rpath", "-rpath needs a value"),
        ("-I", "-I needs a value"),
        ("--stat", "--stats"),
    ] {
        assert_in_order(&run(&scratch, &format!("empty.o {flags}")).status(125).stderr, &[named]);
    }
    assert_in_order(&run(&scratch, "-O2 -lm").status(125).stderr, &["<INPUT>"]);
}
