//! The frames that tail calls have replaced.

use std::path::{Path, PathBuf};

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, jitscope};
use serde_json::Value;

const LIBRARY: &str = "int crashes(int); int in_library(int n) { return crashes(n + 9); }";

fn build(scratch: &Scratch, compiler: &str, flag: &str) -> PathBuf {
    let (source, flags) = (scratch.write("library.c", LIBRARY), ["-g", "-O2", flag]);
    let shared = [&flags[..], &["-shared", "-fPIC"]].concat();
    let library = scratch.build(compiler, &[source], &shared, "library.so");
    scratch.build(compiler, &[fixture("stacks/tail_calls.c"), library], &flags, "program")
}

/// The innermost line of each frame. A `*` marks a tail call.
fn ours(program: &Path, way: &str) -> Vec<String> {
    let report = jitscope().args(["stacks", "--json", "--"]).arg(program).arg(way).run().stderr;
    let json: Value = report.parse().unwrap();
    let describe = |frame: &Value| {
        let line = frame["functions"][0]["line"].as_u64().unwrap_or(0);
        format!("{}{line}", if frame["tail_call"] == true { "*" } else { "" })
    };
    json["stacks"][0]["frames"].as_array().unwrap().iter().map(describe).collect()
}

fn gdbs(program: &Path, way: &str) -> Vec<String> {
    let print = r#"f, line = gdb.newest_frame(), None
while f:
    line = f.find_sal().line if line is None else line
    if f.type() != gdb.INLINE_FRAME:
        print("frame", "*" * (f.type() == gdb.TAILCALL_FRAME) + str(line))
        line = None
    f = f.older()"#;
    let print = format!("python exec({print:?})");
    let settings = ["set backtrace past-main", "set debug-file-directory /usr/lib/debug"];
    let mut gdb = gdb(&[&settings[..], &["run", &print]].concat());
    let shown = gdb.arg("--args").arg(program).arg(way).run().success().stdout;
    shown.lines().filter_map(|line| Some(line.strip_prefix("frame ")?.into())).collect()
}

#[test]
fn they_are_gdbs() {
    for compiler in ["gcc", "clang"] {
        // gdb 13 cannot read the call sites in clang's DWARF 5.
        let scratches = [Scratch::new(), Scratch::new()];
        let old = build(&scratches[0], compiler, "-gdwarf-4");
        let new = build(&scratches[1], compiler, "-gdwarf-5");
        for way in ["0", "1", "2", "4", "5"] {
            let expected = gdbs(&old, way);
            assert!(way != "0" || expected[1].starts_with('*'), "{expected:?}");
            assert_eq!(ours(&old, way), expected, "{compiler}, way {way}");
            assert_eq!(ours(&new, way), expected, "{compiler}, way {way}");
        }
    }
}

/// gdb may show one round, though it cannot know how many there have been.
#[test]
fn of_a_circle_only_the_way_out_is_shown() {
    let scratch = Scratch::new();
    let frames = ours(&build(&scratch, "clang", "-g"), "3");
    assert_eq!(frames[..3], ["10", "*55", "68"]);
}

/// The functions of a crash, with the files that they are in, from `crashes` to `main`.
fn crash_of(files: &[(&str, &str, &[&str])]) -> Vec<String> {
    let scratch = Scratch::new();
    let mut inputs = Vec::from_iter(files.iter().map(|&(name, text, flags)| {
        let source = scratch.write(&format!("{name}.c"), format!("int crashes(int); {text}"));
        scratch.build("gcc", &[source], &[&["-g", "-O2", "-fPIC"], flags].concat(), name)
    }));
    let text = "int crashes(int n) { return *(volatile int *)(long)n; }";
    inputs.push(scratch.write("crashes.c", text));
    let program = scratch.build("gcc", &inputs, &["-g", "-O2"], "program");
    let report = jitscope().args(["stacks", "--"]).arg(program).run().stderr;
    let frames = report.lines().filter_map(|line| line.split_once(" in ")?.1.split_once(" at "));
    let folder = format!("{}/", scratch.root().display());
    let ours = frames.filter_map(|(function, at)| Some((function, at.strip_prefix(&folder)?)));
    ours.map(|(function, at)| format!("{function} {}", at.split(':').next().unwrap())).collect()
}

#[test]
fn the_definition_that_ran_is_shown() {
    let main = "int work(int); int hook(int n) { return crashes(n + 2); } int main(int n) { return work(n) + 1; }";
    let default =
        "int hook(int n) { return crashes(n + 1); } int work(int n) { return hook(n) + 1; }";
    let expected = ["crashes crashes.c", "hook main.c", "work other.c", "main main.c"];
    let weak = format!("__attribute__((weak)) {default}");
    assert_eq!(crash_of(&[("main", main, &["-c"]), ("other", &weak, &["-c"])]), expected);
    assert_eq!(crash_of(&[("main", main, &["-c"]), ("other", default, &["-shared"])]), expected);

    let main = "int hook(int); int main(int n) { return hook(n) + 1; }";
    let namesake = "static int hook(int n) { return crashes(n + 7); } int (*unused)(int) = hook;";
    let files: [(_, _, &[_]); 3] = [
        ("main", main, &["-c"]),
        ("namesake", namesake, &["-c"]),
        ("other", default, &["-shared"]),
    ];
    assert_eq!(crash_of(&files), ["crashes crashes.c", "hook other.c", "main main.c"]);
}

#[test]
fn a_function_that_lists_no_calls_may_have_made_any() {
    let main = "int other(int);
        __attribute__((noinline)) int never_runs(int n) { return crashes(n + 1); }
        __attribute__((noinline)) int chooses(int n) { return n > 5 ? never_runs(n) : other(n); }
        int main(int n) { return chooses(n) + 1; }";
    let other = "int other(int n) { return crashes(n + 2); }";
    let frames =
        crash_of(&[("main", main, &["-c"]), ("other", other, &["-c", "-fno-var-tracking"])]);
    assert_eq!(frames, ["crashes crashes.c", "main main.c"]);
}

#[test]
fn recursion_through_one_is_still_counted() {
    let main = "int child(int); volatile int last;
        int visit(int n) { return last = n < 100 ? child(n) : crashes(n); }
        int main(int n) { return visit(n) + 1; }";
    let other = "int visit(int); int child(int n) { return visit(n + 1); }";
    let frames = crash_of(&[("main", main, &["-c", "-fno-inline"]), ("other", other, &["-c"])]);
    let rounds = ["visit main.c", "child other.c"].repeat(2);
    assert_eq!(
        frames,
        [&["crashes crashes.c"], &rounds[..], &["visit main.c", "main main.c"]].concat()
    );
}

#[test]
fn linked_code_has_them_in_a_crash_report() {
    let scratch = Scratch::new();
    let sources = [fixture("stacks/tail_calls.c"), scratch.write("library.c", LIBRARY)];
    let objects = [0, 1].map(|index| {
        scratch.build("gcc", &sources[index..=index], &["-g", "-O2", "-c"], &format!("{index}.o"))
    });
    let report = jitscope().arg("run").args(objects).args(["--", "0"]).run().stderr;
    let frames = [
        "#0 ",
        "crashes at",
        "#1 ",
        "second at",
        "(tail call)",
        "inlined at",
        "first at",
        "(tail call)",
        "#3 ",
        "main at",
    ];
    assert_in_order(&report, &frames);
}
