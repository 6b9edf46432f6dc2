//! Sanitizers, coverage and debuggers' extras see linked code as they see a native program.

use std::fs;
use std::process::Command;

use jitscope_tests::{
    Outcome, Run, Scratch, assert_in_order, fixture, gdb, jitscope, jitscope_path, lldb, tool,
};

use crate::{command, debug, in_gdb, in_lldb};

/// The status and output, the sanitizer's verdict, and the top frame in the program.
fn findings(outcome: &Outcome) -> (i32, &str, Option<&str>, Option<String>) {
    let verdicts = [
        "heap-buffer-overflow",
        "global-buffer-overflow",
        "SEGV",
        "77 byte(s) leaked in 1",
        "data race",
        "signed integer overflow",
    ];
    let verdict = verdicts.into_iter().find(|it| outcome.stderr.contains(it));
    let frame = outcome
        .stderr
        .lines()
        .find(|it| it.trim_start().starts_with('#') && it.contains("faults.c:"));
    let frame = frame.and_then(|frame| {
        let (before, after) = frame.split_once("faults.c:")?;
        Some(format!("{}:{}", before.rsplit(' ').nth(1)?, after.split([' ', ':']).next()?))
    });
    (outcome.status, &outcome.stdout, verdict, frame)
}

/// Each of `faults` is an argument, the way to run, and the frame that must be blamed.
fn reports_alike(compiler: &str, sanitizer: &str, faults: &[(&str, &str, Option<&str>)]) {
    let (scratch, flag) = (Scratch::new(), format!("-fsanitize={sanitizer}"));
    scratch.build(compiler, &[fixture("program/faults.c")], &["-g", "-c", &flag], "main.o");
    let native = scratch.build(compiler, &["main.o"], &[&flag], "native");
    for &(fault, way, frame) in faults {
        let run = |command: &mut Command| {
            command.arg(fault).env("UBSAN_OPTIONS", "print_stacktrace=1").run()
        };
        let expected = run(&mut Command::new(&native));
        assert_eq!(
            findings(&expected).3.as_deref(),
            frame,
            "the case itself is broken: {expected:?}"
        );
        let ours = run(command(&scratch, &["main.o", &flag, way, "--"])
            .env("CC", tool(compiler).get_program()));
        assert_eq!(
            findings(&ours),
            findings(&expected),
            "{compiler} {fault} {way}\n{}",
            ours.stderr
        );
    }
}

const LOCAL: &str = "--executor=local";
const SPAWN: &str = "--executor=spawn";

#[test]
fn address_sanitizers_blame_the_line_and_nothing_of_the_executors() {
    let faults = [
        ("heap", LOCAL, Some("fill:8")),
        ("global", "--lazy", Some("fill:8")),
        ("null", SPAWN, Some("fill:8")),
        ("leak", SPAWN, Some("lose:10")),
        ("leak", LOCAL, Some("lose:10")),
        ("clean", LOCAL, None),
    ];
    reports_alike("gcc", "address", &faults);
    reports_alike("clang", "address", &faults);
}

#[test]
fn the_other_sanitizers_blame_the_line() {
    for compiler in ["gcc", "clang"] {
        reports_alike(
            compiler,
            "undefined",
            &[("overflow", LOCAL, Some("next:9")), ("overflow", SPAWN, Some("next:9"))],
        );
        reports_alike(
            compiler,
            "thread",
            &[("race", LOCAL, Some("race:11")), ("clean", SPAWN, None)],
        );
    }
    reports_alike("gcc", "leak", &[("leak", LOCAL, Some("lose:10"))]);
}

const TICKS: &str = "int total;\nvoid tick(void) { total++; }\n\
    int main(void) { for (int turn = 0; turn < 5; turn++) tick(); return total - 5; }\n";

#[test]
fn gcov_reads_the_counts() {
    for (compiler, way, reader) in [
        ("gcc", LOCAL, &["gcov"][..]),
        ("gcc", SPAWN, &["gcov"]),
        ("clang", LOCAL, &["llvm-cov", "gcov"]),
    ] {
        let scratch = Scratch::new();
        scratch.write("main.c", TICKS);
        let compiler = format!("{} --coverage", tool(compiler).get_program().display());
        command(&scratch, &["main.c", way]).env("CC", &compiler).run().success();
        let files = fs::read_dir(scratch.root()).unwrap().map(|it| it.unwrap().path());
        let counts = files.filter(|it| it.extension() == Some("gcda".as_ref()));
        let mut gcov = tool(reader[0]);
        let listing =
            gcov.current_dir(scratch.root()).args(&reader[1..]).arg("--stdout").args(counts).run();
        assert!(listing.stdout.contains(" 5:    2:void tick"), "{compiler}\n{}", listing.text());
    }
}

#[test]
fn llvms_tools_read_the_profile() {
    let scratch = Scratch::new();
    scratch.write("main.c", TICKS);
    let flags = ["-fprofile-instr-generate", "-fcoverage-mapping"];
    scratch.build("clang", &["-c", "main.c"], &flags, "main.o");
    for way in [LOCAL, SPAWN] {
        command(&scratch, &["main.o", flags[0], way])
            .env("CC", tool("clang").get_program())
            .run()
            .success();
        let llvm = |name, line: &str| {
            tool(name).current_dir(scratch.root()).args(line.split(' ')).run().success()
        };
        llvm("llvm-profdata", "merge default.profraw -o counts");
        let listing = llvm("llvm-cov", "show main.o -instr-profile=counts").stdout;
        assert!(listing.contains(" 5|void tick"), "{listing}");
        fs::remove_file(scratch.path("default.profraw")).unwrap();
    }
}

#[test]
fn break_main_stops_in_the_programs_and_thread_locals_show() {
    let scratch = Scratch::new();
    let text = "__thread int many[1000] = {41};\nint main(void) {\n    return many[0];\n}\n";
    scratch.object("main.c", text, &["-fPIC"]);
    let text = in_gdb(&scratch, &["break main", "run", "backtrace 1", "print many[0]"], "main.o");
    assert_in_order(&text, &["#0  main () at main.c:3", "$1 = 41"]);
    let text = "__thread int first = 1, few = 41;\nint main(void) {\n    return few;\n}\n";
    scratch.write("main.c", text);
    let commands = ["b main", "run", "p few"];
    for (compiler, is_wrapped) in [("gcc", false), ("clang", true)] {
        scratch.build(compiler, &["main.c"], &["-g", "-c", "-fPIC"], "main.o");
        let text = match is_wrapped {
            true => debug(
                jitscope().arg("lldb").args(lldb(&commands).get_args()).arg("--"),
                &scratch,
                "main.o",
            ),
            false => in_lldb(&scratch, &commands, "main.o"),
        };
        assert_in_order(&text, &["stop reason = breakpoint 1", "main at main.c:3", "(int) 41"]);
    }
}

#[test]
fn thread_locals_show_whatever_the_debugger_is_called() {
    let scratch = Scratch::new();
    scratch.object("main.c", "__thread int few = 41; int main(void) { return few; }", &["-fPIC"]);
    let commands = ["b main", "run", "p few"];
    for (name, plain, alias, separator, value) in [
        ("lldb", lldb(&commands), "debugger", "--", "(int) 41"),
        ("gdb", gdb(&commands), "lldb-or-not", "--args", "$1 = 41"),
    ] {
        std::os::unix::fs::symlink(plain.get_program(), scratch.path(alias)).unwrap();
        let mut wrapped = jitscope();
        wrapped.env(format!("JITSCOPE_{}", name.to_uppercase()), scratch.path(alias));
        wrapped.arg(name).args(plain.get_args()).arg(separator);
        assert_in_order(&debug(&mut wrapped, &scratch, "main.o"), &[value]);
    }
}

#[test]
fn gdb_prints_containers_with_libstdcxxs_printers() {
    let scratch = Scratch::new();
    let text =
        "#include <vector>\nint main() {\n    std::vector<int> sizes{1, 2, 3};\n    return 0;\n}\n";
    scratch.object("main.cpp", text, &[]);
    let text = in_gdb(
        &scratch,
        &["set auto-load python-scripts on", "break main.cpp:4", "run", "print sizes"],
        "main.o -lstdc++",
    );
    assert!(text.contains("$1 = std::vector of length 3, capacity 3 = {1, 2, 3}"), "{text}");
}

#[test]
fn address_sanitizers_follow_cpp_and_say_what_they_cannot_honour() {
    let scratch = Scratch::new();
    let text = r#"extern "C" const char *__asan_default_options() { return "verbosity=0"; }
        int main() { try { throw 1; } catch (int) {} int *cell = new int; delete cell; return *cell; }"#;
    scratch.write("main.cpp", text);
    for compiler in ["g++", "clang++"] {
        let mut run = command(&scratch, &["-lstdc++", "-fsanitize=address", "main.cpp"]);
        let report = run.env("CXX", tool(compiler).get_program()).run().status(1).stderr;
        assert_in_order(
            &report,
            &["put its text in ASAN_OPTIONS", "heap-use-after-free", "in main", "main.cpp:2"],
        );
    }
}

#[test]
fn libraries_that_print_backtraces_know_the_lines() {
    let scratch = Scratch::new();
    let text = "#include <backtrace.h>\nint main(void) { backtrace_print(backtrace_create_state(0, 0, 0, 0), 0, stdout); }";
    for (model, way) in [("-fPIE", "--lazy"), ("-fno-pic", SPAWN)] {
        scratch.object("main.c", text, &[model]);
        let trace = command(&scratch, &["main.o", "-lbacktrace", way]).run().success().stdout;
        assert_in_order(&trace, &[" main\n", "main.c:2\n"]);
    }

    scratch.write("panics.rs", "fn inner() {\n    panic!()\n}\nfn main() { inner() }");
    scratch.build("rustc", &["panics.rs"], &["-g", "--emit=obj", "-Cprefer-dynamic"], "panics.o");
    let folder = tool("rustc").args(["--print", "target-libdir"]).run().success().stdout;
    let files = fs::read_dir(folder.trim()).unwrap().map(|it| it.unwrap().path());
    let std = files.filter(|it| {
        it.extension() == Some("so".as_ref()) && it.to_str().unwrap().contains("libstd-")
    });
    let trace = command(&scratch, &["panics.o"])
        .args(std)
        .env("RUST_BACKTRACE", "1")
        .run()
        .status(101)
        .stderr;
    assert_in_order(
        &trace,
        &["stack backtrace", "panics::inner\n", "panics.rs:2:5", "panics::main\n"],
    );
}

#[test]
fn a_program_runs_under_valgrind_and_where_there_is_no_proc() {
    let scratch = Scratch::new();
    let object = scratch.object("main.c", "int main(void) { return 4; }", &[]);
    tool("valgrind")
        .args(["--tool=none", "-q"])
        .arg(jitscope_path())
        .arg("run")
        .arg(&object)
        .run()
        .status(4);
    let mut hidden = tool("unshare");
    hidden.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        r#"mount -t tmpfs none /proc; exec "$@""#,
        "sh",
    ]);
    hidden.arg(jitscope_path()).arg("run").arg(&object).run().status(4);
}
