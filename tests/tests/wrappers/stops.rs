//! Never miss a stop: each kind of breakpoint, and each thing that an engine can do.

use jitscope_tests::{Run, Scratch, assert_in_order, jitscope_path};

use crate::support::{Engine, assert_same, entries_listed, wrapped};

const BT: &str = "thread backtrace -c 3";

#[test]
fn gdb_stops_at_each_kind_of_pending_breakpoint() {
    let engine = Engine::build();
    let commands = [
        "break f011",
        "break m022.c:4",
        "tbreak -qualified f033",
        "break f044 if x == 44",
        "break f045 if x == 0",
        "break -source m055.c -line 5",
        "break f066",
        "disable 7",
        r#"dprintf f077,"printed %d\n", x"#,
        "python gdb.Breakpoint('f088')",
        "run",
        "bt",
        "continue",
        "info locals",
        "continue",
        "enable 7",
        "continue",
        "continue",
        "bt",
        "continue",
        "continue",
        "continue",
    ];
    let stops = ["f011 (x=11", "twice = 44", "f033 (", "f044 (", "f055 (", "f066 (", "printed 77"];
    assert_same(engine.gdb(&commands, "each:0:99"), &[&stops[..], &["f088 (", "exited"]].concat());
}

#[test]
fn lldb_stops_at_each_kind_of_pending_breakpoint() {
    let engine = Engine::build();
    let commands = [
        "b f011",
        "b m022.c:4",
        "tbreak f033",
        "breakpoint set -n f044 -c 'x == 44'",
        "breakpoint set -n f066 --disable",
        "script lldb.target.BreakpointCreateByName('f077') and None",
        "run",
        BT,
        "continue",
        "frame variable x twice",
        "continue",
        "breakpoint enable 5",
        "continue",
        "continue",
        "breakpoint set --func-regex ^f08[8]",
        "continue",
        "continue",
        BT,
    ];
    let stops = ["`f011(", "twice = 44", "`f033(", "`f044(", "`f066(", "`f077(", "`f088("];
    assert_same(engine.lldb(&commands, "each:0:99"), &stops);
}

/// The merged one and the one with the stop. On AArch64 the stack may keep a stale address in a third.
const ENTRIES_AT_ONE_STOP: &[usize] = if cfg!(target_arch = "aarch64") { &[2, 3] } else { &[2] };

#[test]
fn gdb_hears_of_nothing_until_it_is_about_to_look() {
    let engine = Engine::build();
    // Each module has a variable `twice`.
    let set = ["break f500", "break m500.c:4", "break twice", "break operator+"];
    let commands = [&set[..], &["run", "maint info jit", "info functions ^f[0-9]"]].concat();
    let shown = wrapped(&engine.gdb(&commands, "each:0:501")).run().success().stdout;
    assert!(ENTRIES_AT_ONE_STOP.contains(&entries_listed(&shown)), "{shown}");
    assert_eq!(shown.matches("(int, int (*)(int));").count(), 501);
}

#[test]
fn lldb_hears_of_nothing_until_it_is_about_to_look() {
    let engine = Engine::build();
    let commands = [
        "b f500",
        "breakpoint set -r ^f5[0-9]+$",
        "run",
        "image list -b",
        "image lookup -r -F ^f[0-9]",
    ];
    let shown = wrapped(&engine.lldb(&commands, "each:0:501")).run().success().stdout;
    assert!(ENTRIES_AT_ONE_STOP.contains(&shown.matches("] JIT(").count()), "{shown}");
    assert_eq!(shown.matches("Summary: JIT(").count(), 501);
}

#[test]
fn a_breakpoint_on_a_line_passes_over_the_rest_of_its_file() {
    let scratch = Scratch::new();
    let source: String = (0..60)
        .map(|n| format!("#if N == {n}\nint f{n}(void) {{\n  return {n};\n}}\n#endif\n"))
        .collect();
    let source = scratch.write("all.c", source);
    let objects = (0..60).map(|n| {
        scratch.build(
            "gcc",
            &[&source],
            &["-c", "-g", "-fPIC", &format!("-DN={n}")],
            &format!("{n}.o"),
        )
    });
    let main = scratch.object("main.c", "int f30(void); int main(void) { return f30(); }", &[]);
    let mut program = vec![jitscope_path().into(), "run".into(), "--batch=1".into()];
    program.extend(objects.chain([main]));
    let mut gdb = jitscope_tests::gdb(&["break all.c:153", "run", "maint info jit"]);
    let shown = wrapped(gdb.arg("--args").args(&program)).run().success().stdout;
    assert_in_order(&shown, &["Breakpoint 1, f30 ()"]);
    // Thirty have later lines. How the rest are divided depends on when gdb stops for a thread.
    assert!(entries_listed(&shown) < 20, "{shown}");
    let mut lldb = jitscope_tests::lldb(&["b all.c:153", "run", "image list -b"]);
    let shown = wrapped(lldb.arg("--").args(&program)).run().success().stdout;
    assert_in_order(&shown, &["stop reason = breakpoint", "`f30"]);
    assert!(shown.matches("] JIT(").count() < 20, "{shown}");
}

#[test]
fn when_unsure_each_entry_is_passed_on_as_it_is() {
    let engine = Engine::build();
    let commands = ["break main::{lambda}", "break f099", "run", "maint info jit"];
    let shown = wrapped(&engine.gdb(&commands, "each:0:100")).run().success().stdout;
    assert_eq!(entries_listed(&shown), 100, "{shown}");
}

#[test]
fn gdb_searches_steps_finishes_and_watches_in_merged_code() {
    let engine = Engine::build();
    let commands = [
        "break checkpoint",
        "run",
        "rbreak ^f01[23]",
        "watch total",
        "continue",
        "finish",
        "delete 4",
        "finish",
        "continue",
        "watch answer",
        "continue",
        "delete",
        "break compile_and_call",
        "continue",
        "skip compile",
        "next",
        "step",
        "bt",
    ];
    let shown = ["f012 (", "New value = 24", "f013 (", "New value = 50", "#0  f050 (x=50"];
    assert_same(engine.gdb(&commands, "load:0:40 mark call:12 call:13 each:50:51"), &shown);
}

#[test]
fn lldb_steps_finishes_and_watches_in_merged_code() {
    let engine = Engine::build();
    let commands = [
        "settings set target.process.thread.step-avoid-regexp ^compile$",
        "b checkpoint",
        "run",
        "watchpoint set variable total",
        "continue",
        BT,
        "watchpoint delete 1",
        "finish",
        "finish",
        "b compile_and_call",
        "continue",
        "next",
        "step",
        BT,
    ];
    let shown = ["new value: 24", "`f012(", "Return value", "`f050(x=50"];
    assert_same(engine.lldb(&commands, "load:0:40 mark call:12 each:50:51"), &shown);
}

#[test]
fn single_steps_through_a_rendezvous_still_announce_the_code() {
    let engine = Engine::build();
    let commands = ["break f001", "break announce", "run", "delete 2", "stepi 2000", "bt 1"];
    assert_same(engine.gdb(&commands, "each:1:2"), &["Breakpoint 1, f001 ("]);
}

#[test]
fn a_crash_shows_code_that_nothing_asked_for() {
    let engine = Engine::build();
    let orders = "load:0:40 crash:7";
    assert_same(
        engine.gdb(&["run", "bt", "print $_siginfo.si_signo"], orders),
        &["f007 (x=7", "= 11"],
    );
    assert_same(engine.lldb(&["run"], orders), &["SIGSEGV", "`f007(x=7"]);
}

#[test]
fn code_that_is_unregistered_is_forgotten_and_its_address_reused() {
    let engine = Engine::build();
    let orders =
        "load:0:40 mark drop:5 drop:6 place:105:5 pause:105 pause:7 drop:105 place:205:5 call:205";
    let commands = [
        "break checkpoint",
        "break f205",
        "run",
        "continue",
        "bt",
        "info functions ^f.0[4-7]",
        "continue",
        "bt",
        "continue",
        "bt",
    ];
    assert_same(engine.gdb(&commands, orders), &["f105 (x=105", "f007 (x=7", "f205 (x=205"]);
    let lookup = "image lookup -n f006";
    let commands = ["b checkpoint", "b f205", "run", "c", BT, "c", BT, "c", BT, lookup];
    assert_same(engine.lldb(&commands, orders), &["`f105(x=105", "`f007(x=7", "`f205(x=205"]);
}

#[test]
fn a_neighbour_can_be_unregistered_during_finish() {
    let engine = Engine::build();
    let commands = [
        "break checkpoint",
        "run",
        "break f003",
        "continue",
        "finish",
        "continue",
        "info functions ^f00",
    ];
    assert_same(
        engine.gdb(&commands, "load:0:40 mark evict:3:4 mark"),
        &["Value returned", "f005"],
    );
}

#[test]
fn an_image_that_cannot_be_merged_or_read_costs_only_itself() {
    let engine = Engine::build();
    let orders = "load:0:20 cut:20 linked:21 load:22:40 pause:21 drop:21 pause:39";
    let commands = ["break checkpoint", "run", "bt", "continue", "bt", "info functions ^f02[0-2]"];
    assert_same(engine.gdb(&commands, orders), &["f021 (x=21", "f039 (x=39"]);
    let commands = ["b checkpoint", "run", BT, "continue", BT];
    assert_same(engine.lldb(&commands, orders), &["`f021(x=21", "`f039(x=39"]);
}

#[test]
fn threads_that_register_at_once_each_stop_in_their_own_code() {
    let engine = Engine::build();
    let names = ["f010", "f035", "f060", "f099"];
    for more in ["echo", "set case-sensitive off", "set displaced-stepping off", "set non-stop on"]
    {
        let mut commands = names.map(|name| format!(r#"dprintf {name},"in {name}\n""#)).to_vec();
        commands
            .extend([more, "break checkpoint", "run", "info functions ^f[0-9]"].map(Into::into));
        let commands: Vec<_> = commands.iter().map(String::as_str).collect();
        let shown = wrapped(&engine.gdb(&commands, "threads mark")).run().success().stdout;
        assert_eq!(names.map(|it| shown.matches(&format!("in {it}\n")).count()), [1; 4], "{shown}");
        assert_eq!(shown.matches("(int, int (*)(int));").count(), 100, "{more}");
    }
    let set = format!("breakpoint set -n {}", names.join(" -n "));
    // lldb does not continue by itself if another thread is at a rendezvous, wrapped or not.
    let on = "script while lldb.process.is_alive and not lldb.target.FindBreakpointByID(2).GetHitCount(): \
        _ = lldb.process.Continue()";
    let commands =
        [&set, "b checkpoint", "run", on, "breakpoint list 1", "image lookup -r -F ^f[0-9]"];
    let shown = wrapped(&engine.lldb(&commands, "threads mark")).run().success().stdout;
    assert_in_order(&shown, &["resolved = 4, hit count = 4"]);
    assert_eq!(shown.matches("Summary: JIT(").count(), 100);
}

#[test]
fn a_stop_during_another_threads_announcement_shows_every_thread_as_it_is() {
    // gdb then stops all threads for each entry, and would take whatever stop it found.
    let engine = Engine::build();
    let each_stop =
        "python gdb.events.stop.connect(lambda _: gdb.execute('thread apply all bt 2'))";
    let to_the_end = "python while gdb.selected_thread(): gdb.execute('continue')";
    let commands = ["set displaced-stepping off", "break same", each_stop, "run", to_the_end];
    let shown = wrapped(&engine.gdb(&commands, "threads")).run().success().stdout;
    assert_eq!(shown.matches("Breakpoint 1, same").count(), 100, "{shown}");
    // A thread that is still in `clone` has a caller at zero, in the plain gdb too.
    let is_unnamed = |line: &str| line.ends_with("?? ()") && !line.contains("0x0000000000000000");
    assert!(!shown.lines().any(is_unnamed), "{shown}");
}

#[test]
fn two_engines_in_one_process_are_both_shown() {
    let engine = Engine::build();
    let orders = "load:0:20 second:20:40 call:30 pause:25 pause:5";
    let commands =
        ["break f030", "break checkpoint", "run", "bt", "continue", "bt", "continue", "bt"];
    // By itself lldb sees only the first, and so does gdb where both export their symbols.
    let shown = wrapped(&engine.gdb(&commands, orders)).run().success().stdout;
    assert_in_order(&shown, &["f030 (", "f025 (", "f005 ("]);
    let commands = ["b f030", "b checkpoint", "run", "continue", BT, "continue", BT];
    let shown = wrapped(&engine.lldb(&commands, orders)).run().success().stdout;
    assert_in_order(&shown, &["`f030(", "`f025(", "`f005("]);
}

#[test]
fn code_is_followed_through_fork_and_exec() {
    let engine = Engine::build();
    let orders = "load:0:20 fork pause:5 each:20:40 exec each:50:70 pause:52";
    let start =
        ["set follow-fork-mode child", "break checkpoint", "break f030", "break f060", "run"];
    let commands =
        [&start[..], &["bt", "continue", "continue", "continue", "bt", "info functions ^f0[05]1"]]
            .concat();
    assert_same(engine.gdb(&commands, orders), &["f005 (", "f030 (", "f060 (", "f052 ("]);
    let settings = [
        "settings set target.process.follow-fork-mode child",
        "settings set target.process.stop-on-exec false",
    ];
    let commands =
        [&settings[..], &["b checkpoint", "b f030", "b f060", "run", BT, "c", "c", "c", BT]]
            .concat();
    assert_same(engine.lldb(&commands, orders), &["`f005(", "`f030(", "`f060(", "`f052("]);
}

#[test]
fn a_breakpoint_on_the_rendezvous_itself_is_hit_once_for_each_registration() {
    let engine = Engine::build();
    let commands = [
        "break __jit_debug_register_code",
        "ignore 1 29",
        "run",
        "up 2",
        "info functions ^f02[89]",
    ];
    assert_same(engine.gdb(&commands, "load:0:40"), &["compile (n=29", "f029"]);
    let commands = ["breakpoint set -n __jit_debug_register_code -i 29", "run", BT];
    assert_same(engine.lldb(&commands, "load:0:40"), &["compile(n=29"]);
}

#[test]
fn a_rendezvous_that_is_a_lone_return_is_passed_without_harm() {
    let engine = Engine::build_with(&["-O1", "-fcf-protection=none"]);
    assert_same(
        engine.gdb(&["break f039", "run", "continue"], "each:0:40"),
        &["f039 (", "total 1560"],
    );
}
