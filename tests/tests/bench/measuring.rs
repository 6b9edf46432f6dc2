//! Real runs, at the smallest sizes that tell the cases apart.

use std::fs;

use jitscope_tests::{Outcome, Run, Scratch, jitscope};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bench;

fn results(outcome: &Outcome) -> Vec<Value> {
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    report["results"].as_array().unwrap().clone()
}

fn measure(options: &str) -> Vec<Value> {
    results(&bench(&format!("--json --runs 1 {options}"), &[]).success())
}

fn column(results: &[Value], pointer: &str) -> Value {
    results.iter().map(|result| result.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[test]
fn batch_size_and_auto_register_decide_the_rendezvous() {
    let results = measure(
        "--linker jitscope --debugger none --modules 39 --batch all,10,1 --auto-register on,off \
         --compaction off",
    );
    assert_eq!(column(&results, "/case/settings/batch"), json!([null, null, 10, 10, 1, 1]));
    assert_eq!(column(&results, "/counts/rendezvous"), json!([1, 1, 4, 1, 40, 1]));
    // Two for each link, one to turn compaction off, and one for a flush.
    assert_eq!(column(&results, "/counts/round_trips"), json!([3, 4, 9, 10, 81, 82]));
}

#[test]
fn compaction_and_larger_modules_reach_the_program() {
    let results = measure(
        "--linker jitscope --debugger none --modules 39 --functions 1,9 --batch 1 \
         --compaction on,off",
    );
    let count = |index: usize, name| results[index]["counts"][name].as_u64().unwrap();
    assert!(count(0, "registered_bytes") < count(1, "registered_bytes"));
    assert!(count(0, "shipped_bytes") * 2 < count(2, "shipped_bytes"));
}

#[test]
fn a_link_takes_two_round_trips_anywhere_and_llvm_runs_where_it_safely_can() {
    // Enough objects to be parsed on several threads, and for their archive to be mapped.
    let results = measure(
        "--debugger none --modules 600 --executor local,spawn,tcp --packaging files,archive",
    );
    let of = |linker| -> Vec<_> {
        results.iter().filter(|result| result["case"]["linker"] == linker).cloned().collect()
    };
    assert_eq!(column(&of("jitscope"), "/counts/round_trips"), json!([2, 2, 2, 2, 2, 2]));
    let llvm = of("llvm-jitlink");
    assert_eq!(column(&llvm, "/case/executor"), json!(["local", "local", "spawn", "spawn"]));
    assert_eq!(column(&llvm, "/runs"), json!([1, 1, 1, 1]));
}

fn only_runs_that_lose_nothing_count(debugger: &str) {
    let results = measure(&format!(
        "--debugger {debugger} --modules 20 --functions 2 --batch 1 \
         --linker jitscope,llvm-jitlink,unmerged"
    ));
    let lost = "lost objects: knew 1 of 41 functions";
    assert_eq!(column(&results, "/discarded"), json!([[], [], [lost]]));
    assert_eq!(column(&results, "/runs"), json!([1, 1, 0]));
    assert_eq!(results[2]["seconds"], Value::Null);
    for memory in ["program_peak_bytes", "debugger_peak_bytes"] {
        assert!(results[0][memory].as_u64().unwrap() > 1 << 20, "{memory}");
    }

    let remote = measure(&format!("--debugger {debugger} --modules 20 --executor spawn,tcp"));
    assert_eq!(column(&remote, "/counts/rendezvous"), json!([1, 1]));
}

#[test]
fn only_runs_that_lose_nothing_count_under_gdb() {
    only_runs_that_lose_nothing_count("gdb");
}

#[test]
fn only_runs_that_lose_nothing_count_under_lldb() {
    only_runs_that_lose_nothing_count("lldb");
}

#[test]
fn a_program_of_ones_own_counts_only_if_it_succeeds_in_time() {
    let scratch = Scratch::new();
    let run = |body: &str, options: &str| {
        let source = format!("int pause(void); int main(void) {{ {body} }}");
        let object = scratch.build("cc", &[scratch.write("own.c", source)], &["-c"], "it's own.o");
        bench(&format!("--json --runs 3 {options}"), &[&object])
    };
    assert_eq!(column(&results(&run("return 0;", "").success()), "/runs"), json!([3, 3]));

    let failed = &results(&run("return 3;", "--linker jitscope").status(1))[0];
    assert_eq!(failed["runs"], 0);
    assert!(failed["discarded"][2].as_str().unwrap().starts_with("failed (exit status: 3)"));

    let hung = results(&run("pause();", "--linker jitscope --time-limit 0.2").status(1));
    assert_eq!(hung[0]["discarded"], json!(["ran out of time; raise --time-limit"]));
}

#[test]
fn memory_includes_a_child_that_is_never_waited_for() {
    let scratch = Scratch::new();
    let source = "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n\
        int main(void) { if (!fork()) _exit(!memset(malloc(200 << 20), 1, 200 << 20)); }";
    let object = scratch.build("cc", &[scratch.write("fork.c", source)], &["-c"], "fork.o");
    let results = results(&bench("--json --runs 1 --linker jitscope", &[&object]).success());
    assert!(results[0]["program_peak_bytes"].as_u64().unwrap() > 200 << 20);
}

#[test]
fn an_interrupt_leaves_no_files() {
    let (scratch, temporary) = (Scratch::new(), Scratch::new());
    // This compiler interrupts the benchmark, which by then has made its folder.
    let compiler = scratch.write("cc", format!("kill -{} $PPID; cc \"$@\"", Signal::INT.as_raw()));
    let mut command = jitscope();
    command.arg("bench").env("TMPDIR", temporary.root());
    let outcome = command.env("CC", format!("sh {}", compiler.display())).run().status(125);
    assert!(outcome.stderr.contains("interrupted"), "{}", outcome.stderr);
    assert_eq!(fs::read_dir(temporary.root()).unwrap().count(), 0);
}

#[test]
fn what_cannot_be_measured_is_refused_with_the_reason() {
    for (options, reason) in [
        ("--modules 0", "0 is not in 1.."),
        ("--batch some", "expected `all` or a number"),
        ("--time-limit nan", "expected more than 0"),
        ("--linker llvm-jitlink --executor tcp", "nothing to measure"),
        ("missing.o", "missing.o: No such file"),
        ("own.o --debugger gdb", "cannot be used with"),
        ("--from results.json --modules 5", "cannot be used with"),
    ] {
        let outcome = bench(options, &[]).status(125);
        assert!(outcome.stderr.contains(reason), "{options}: {}", outcome.stderr);
    }
    let without_tools = jitscope().args(["bench", "--debugger", "lldb"]).env("PATH", "").run();
    assert!(without_tools.status(125).stderr.contains("neither lldb nor lldb-VERSION is in PATH"));
}

#[test]
fn a_wrapper_is_measured_beside_the_plain_debugger_on_any_engine() {
    let both = measure("--debugger none,gdb --linker jitscope --modules 20 --wrapper off,on");
    assert_eq!(column(&both, "/case/wrapper"), json!([null, null, "on"]));
    assert_eq!(column(&both, "/runs"), json!([1, 1, 1]));

    let scratch = Scratch::new();
    let source = scratch.write("own.c", "void f6(void) {} int main(void) { f6(); }");
    scratch.build("cc", &[source], &["-g"], "engine7");
    let options =
        "--json --runs 1 --debugger gdb --wrapper on --modules 7 --stop-in f{last} --engine";
    let other = results(&bench(options, &[&scratch.path("engine{count}")]).success());
    assert_eq!((&other[0]["case"]["linker"], &other[0]["runs"]), (&json!("engine"), &json!(1)));
}
