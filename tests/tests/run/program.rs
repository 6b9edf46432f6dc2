//! The loader, the libraries and the allocator take linked code for the process's program.

use std::process::Command;

use jitscope_tests::{Outcome, Run, Scratch, TcpExecutor, aarch64, fixture, jitscope_path, tool};

use crate::{command, run};

const COMPILERS: [&str; 2] = ["gcc", "clang"];
const HERE: [&str; 2] = ["--executor=local", "--executor=spawn"];
const EVERY_WAY: [&str; 3] = ["--executor=local", "--executor=spawn", "--lazy"];

/// A folder, and a compiler for this machine or for AArch64.
struct Bench {
    scratch: Scratch,
    compiler: &'static str,
    is_cross: bool,
}

impl Bench {
    fn native() -> [Self; 2] {
        COMPILERS.map(|compiler| Self { scratch: Scratch::new(), compiler, is_cross: false })
    }

    fn all() -> impl Iterator<Item = Self> {
        let cross = Self { scratch: Scratch::new(), compiler: "gcc", is_cross: true };
        Self::native().into_iter().chain([cross])
    }

    fn build(&self, line: &str, output: &str) {
        let words = Vec::from_iter(line.split_whitespace());
        match self.is_cross {
            true => aarch64::build(&self.scratch, self.compiler, &words, &[], output),
            false => self.scratch.build(self.compiler, &words, &[], output),
        };
    }

    /// Compiles a fixture to `main.o`.
    fn compile(&self, name: &str, flags: &str) {
        self.build(&format!("-g -c {flags} {}", fixture("program").join(name).display()), "main.o");
    }

    fn native_outcome(&self, inputs: &str) -> Outcome {
        self.build(&format!("-rdynamic {inputs}"), "native");
        let mut native = if self.is_cross { aarch64::qemu() } else { Command::new("env") };
        native.arg(self.scratch.path("native")).current_dir(self.scratch.root()).run()
    }

    /// Fails unless `inputs` do what they do natively, which is to print `wanted` among the rest.
    #[track_caller]
    fn check(&self, inputs: &str, ways: &[&str], wanted: &str) {
        let expected = self.native_outcome(inputs);
        assert!(expected.stdout.contains(wanted), "the case itself is broken: {expected:?}");
        let words = Vec::from_iter(inputs.split_whitespace().filter(|it| *it != "-no-pie"));
        if self.is_cross {
            let ours =
                aarch64::run_remotely("").current_dir(self.scratch.root()).args(&words).run();
            return assert_eq!(ours, expected, "AArch64");
        }
        for way in ways {
            let ours = command(&self.scratch, &words).args(way.split(' ')).run();
            assert_eq!(ours, expected, "{} {way}", self.compiler);
        }
    }

    /// `libengine.so`, and `libparts.a` with a function that only that needs.
    fn build_engine(&self) {
        self.build(
            &format!("-shared -fPIC {}", fixture("program/engine.c").display()),
            "libengine.so",
        );
        self.scratch
            .write("part.c", "int puts(const char *); void from_archive(void) { puts(\"part\"); }");
        self.build("-c part.c", "part.o");
        self.scratch.archive("rcs", "libparts.a", &["part.o"]);
    }
}

#[test]
fn the_loader_answers_as_for_a_native_program() {
    for bench in Bench::all() {
        bench.compile("loader.c", "");
        bench.check(
            "main.o",
            &EVERY_WAY,
            "dlsym 1 1 1 1\nabsent 1 1\ndladdr ask, variable, no name\n",
        );
    }
}

#[test]
fn any_number_of_links_are_one_library_to_the_loader() {
    let scratch = Scratch::new();
    let text = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <link.h>
        #include <stdio.h>
        static int count(struct dl_phdr_info *file, size_t size, void *files) { return !++*(int *)files; }
        int main(void) {
            int files = 0, found = 0;
            dl_iterate_phdr(count, &files);
            for (int number = 0; number < 300; number++) {
                char name[8];
                sprintf(name, "f%05d", number);
                int (*function)(int) = dlsym(RTLD_DEFAULT, name);
                found += function && function(1) == 2;
            }
            printf("%d in %d files\n", found, files);
        }"#;
    let main = scratch.object("main.c", text, &[]);
    let objects = scratch.numbered_objects(300);
    let count = |way| command(&scratch, &objects).arg(&main).arg(way).run().success().stdout;
    let at_once = count("--executor=local");
    assert!(at_once.starts_with("300 in"), "{at_once}");
    assert_eq!([count("--one-at-a-time"), count("--lazy")], [&*at_once; 2]);
}

#[test]
fn a_library_uses_the_program_from_its_constructor_on() {
    for bench in Bench::all() {
        bench.build_engine();
        bench.compile("uses_engine.c", "");
        let inputs = format!("main.o {} libparts.a", bench.scratch.path("libengine.so").display());
        let wanted = "before any library\nstarts with the program's greeting\nthe program starts\n";
        bench.check(&inputs, &EVERY_WAY, wanted);
    }
}

#[test]
fn a_plug_in_is_found_by_the_run_path_and_calls_back() {
    for bench in Bench::all() {
        bench.build_engine();
        bench.compile("uses_engine.c", "-DPLUG_IN=\"libengine.so\"");
        bench.check(
            "main.o part.o -Wl,-rpath,$ORIGIN",
            &EVERY_WAY,
            "depth 41, shared 2, not libc's\n",
        );
    }
}

#[test]
fn what_a_library_lacks_is_named_and_none_of_it_runs() {
    let [bench, _] = Bench::native();
    bench.build_engine();
    bench.compile("uses_engine.c", "");
    let refused = run(&bench.scratch, "main.o libengine.so").status(125);
    assert!(refused.stderr.contains("libengine.so: undefined symbol: from_archive"), "{refused:?}");
    assert_eq!(refused.stdout, "");
    assert_eq!(run(&bench.scratch, "--no-run main.o libengine.so part.o").success().text(), "");
}

#[test]
fn libraries_allocate_with_the_programs_malloc() {
    for (bench, flags) in Bench::native().into_iter().zip(["-DWRAPS", ""]) {
        bench.compile("allocator.cpp", &format!("-fno-builtin {flags}"));
        bench.check("main.o -lstdc++", &EVERY_WAY, "libc 1, libstdc++ 1\nthread 1\nthread 1\n");
    }
}

#[test]
fn jemalloc_serves_as_an_archive_and_as_a_shared_library() {
    let [gcc, clang] = Bench::native();
    for (bench, libraries) in [(gcc, "-l:libjemalloc.a -lm"), (clang, "-ljemalloc")] {
        bench.compile("jemalloc.c", "");
        bench.check(&format!("main.o {libraries}"), &HERE, "112 16\n");
    }
}

#[test]
fn static_tls_has_no_limit() {
    for bench in Bench::native() {
        bench.compile("static_tls.c", "");
        bench.check("main.o", &EVERY_WAY, "main 7 0\nthread 7 0\nmain 8 0\ninput none\n");
    }
}

#[test]
fn starting_again_loses_nothing_that_came_through_a_pipe() {
    let [bench, _] = Bench::native();
    bench.compile("static_tls.c", "");
    let listener = TcpExecutor::start();
    let supervised = format!("'--executor=exec:{} executor --stdio'", jitscope_path().display());
    for options in ["", &supervised, &listener.options().join(" ")] {
        let script = format!(r#"echo typed | "$0" run {options} @<(echo -lm) <(cat main.o)"#);
        let mut shell = tool("bash");
        shell.current_dir(bench.scratch.root()).args(["-c", &script]).arg(jitscope_path());
        assert_eq!(shell.run().success().text(), "main 7 0\nthread 7 0\nmain 8 0\ninput typed\n\n");
    }
}

#[test]
fn medium_and_position_dependent_code_share_libcs_variables() {
    let wanted = "1 0 2 1\nx value 3\nthis 1\n";
    for bench in Bench::all() {
        bench.compile("far_variables.c", "-fno-pic");
        bench.check("-no-pie main.o", &EVERY_WAY, wanted);
    }
    let [gcc, _] = Bench::native();
    gcc.compile("far_variables.c", "-mcmodel=medium -DSIZE=3000000000");
    gcc.check("main.o", &EVERY_WAY, wanted);
}

#[test]
fn position_dependent_cpp_throws_and_prints() {
    let text = r#"#include <iostream>
        #include <stdexcept>
        int main() { try { throw std::out_of_range("far"); } catch (std::exception &it) { std::cout << it.what() << std::endl; } }"#;
    for bench in Bench::native() {
        bench.scratch.write("main.cpp", text);
        bench.build("-c -fno-pic main.cpp", "main.o");
        bench.check("-no-pie main.o -lstdc++", &HERE, "far\n");
    }
}

#[test]
fn the_nongnu_libunwind_throws_and_walks_through_linked_code() {
    for bench in Bench::native() {
        bench.compile("libunwind.cpp", "");
        bench.check("main.o -l:libunwind.so.8 -lstdc++", &EVERY_WAY, "walked 1\nunwound\ncaught\n");
    }
}

#[test]
fn the_stack_is_executable_only_if_an_object_or_a_flag_asks() {
    let [bench, _] = Bench::native();
    let text = r#"int printf(const char *, ...); int apply(int (*f)(int)) { return f(2); }
        int main(int n) { int add(int x) { return x + n; } printf("%d\n", apply(add)); }"#;
    bench.scratch.object("main.c", text, &[]);
    bench.check("main.o", &EVERY_WAY, "3\n");

    let crash = run(&bench.scratch, "--executor=spawn main.o -z noexecstack").status(139).stderr;
    assert!(
        crash.contains("SIGSEGV") && crash.contains("(the memory is not executable)"),
        "{crash}"
    );
    bench.scratch.object(
        "ret.c",
        "int main(void) { char code[] = {0xc3}; ((void (*)(void))code)(); }",
        &[],
    );
    run(&bench.scratch, "ret.o").status(139);
    run(&bench.scratch, "ret.o -z execstack").success();

    // Under `--lazy`, the request counts even if it comes from an object that is never called.
    bench.scratch.object("idle.c", "void idle(void) {}", &["-Wa,--execstack"]);
    bench.check("ret.o idle.o", &EVERY_WAY, "");
    run(&bench.scratch, "--lazy ret.o -z execstack").success();
    run(&bench.scratch, "--lazy ret.o idle.o -z noexecstack").status(139);
}

#[test]
fn dlvsym_finds_each_of_the_programs_versions() {
    let scratch = Scratch::new();
    let text = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        int old(void) { return 1; } __asm__(".symver old, answer@V1");
        int new(void) { return 2; } __asm__(".symver new, answer@@V2");
        static int ask(const char *version) { return ((int (*)(void))dlvsym(RTLD_DEFAULT, "answer", version))(); }
        int main(void) { return 10 * ask("V1") + ask("V2"); }"#;
    scratch.object("main.c", text, &[]);
    run(&scratch, "main.o").status(12);
}

#[test]
fn a_library_replaces_a_function_of_libc_for_other_libraries_too() {
    let [bench, _] = Bench::native();
    let scratch = &bench.scratch;
    scratch.write("asks.c", "long time(long *); long ask(void) { return time(0); }");
    bench.build("-shared -fPIC asks.c", "libasks.so");
    let main = r#"int printf(const char *, ...); long ask(void), time(long *), now = 7; int main(void) { printf("%ld %ld\n", ask(), time(0)); }"#;
    scratch.object("main.c", main, &[]);
    // One that uses the program cannot be preloaded.
    for answer in ["7", "now"] {
        scratch.write(
            "clock.c",
            format!("extern long now; long time(long *to) {{ return {answer}; }}"),
        );
        bench.build("-shared -fPIC clock.c", "libclock.so");
        bench.check("main.o ./libclock.so ./libasks.so", &HERE, "7 7\n");
    }
}

#[test]
fn a_library_that_needs_the_program_may_wrap_libc() {
    let [bench, _] = Bench::native();
    let scratch = &bench.scratch;
    let text = r#"void *dlsym(void *, const char *), count(void);
        int puts(const char *text) { count(); return ((int (*)(const char *))dlsym((void *)-1, "puts"))(text); }"#;
    scratch.write("wraps.c", text);
    bench.build("-shared -fPIC wraps.c", "libwraps.so");
    scratch.write("counts.c", "extern int calls; void count(void) { calls++; }");
    bench.build("-shared -fPIC counts.c", "libcounts.so");
    scratch.object(
        "main.c",
        "int puts(const char *), calls; int main(void) { puts(\"once\"); return calls; }",
        &[],
    );
    bench.check("main.o ./libwraps.so ./libcounts.so", &EVERY_WAY, "once\n");
}

#[test]
fn a_lazy_program_is_not_entered_under_a_lock_that_a_link_needs() {
    let [bench, _] = Bench::native();
    let scratch = &bench.scratch;
    scratch.write("plug.c", "void note(const char *); __attribute__((constructor)) void start(void) { note(\"plug-in\"); }");
    bench.build("-shared -fPIC plug.c", "plug.so");
    scratch.object(
        "note.c",
        "int puts(const char *); void note(const char *text) { puts(text); }",
        &[],
    );
    scratch.object(
        "lock.c",
        "void spin(void); int pthread_mutex_lock(void *mutex) { spin(); return 0; }",
        &[],
    );
    scratch.object("spin.c", "void spin(void) {}", &[]);
    let main =
        "void *dlopen(const char *, int); int main(void) { return !dlopen(\"./plug.so\", 2); }";
    scratch.object("main.c", main, &[]);
    bench.check("main.o note.o lock.o spin.o", &["--lazy", "--lazy --executor=spawn"], "plug-in\n");
}
