//! AutoRegisterCode off: many modules, one rendezvous, and nothing lost.

use jitscope_tests::{Scratch, assert_in_order};

use crate::{in_gdb, in_lldb, run, statistic};

const MODULES: usize = 1000;
const BATCHED: &str = "@modules main.o --one-at-a-time --auto-register off";

fn modules() -> Scratch {
    let scratch = Scratch::new();
    let paths =
        scratch.numbered_objects(MODULES).into_iter().map(|path| format!("{}\n", path.display()));
    scratch.write("modules", paths.collect::<String>());
    scratch.object(
        "main.c",
        "int f00000(int), f00999(int);\nint main(void) { return f00000(f00999(1)); }",
        &[],
    );
    scratch
}

#[test]
fn gdb_counts_one_rendezvous_and_knows_every_line() {
    let scratch = modules();
    let lines = (0..MODULES).map(|number| format!("info line f{number:05}\n"));
    scratch.write("ask.gdb", lines.collect::<String>());
    let commands = [
        "break __jit_debug_register_code",
        "ignore 1 100000",
        "break m00999.c:2",
        "run",
        "info breakpoints 1",
        "source ask.gdb",
    ];
    let text = in_gdb(&scratch, &commands, BATCHED);
    assert_in_order(&text, &["f00999 (x=1) at m00999.c:2", "breakpoint already hit 1 time\n"]);
    for number in 0..MODULES {
        let line = text.lines().find(|it| it.starts_with(&format!("Line 2 of \"m{number:05}.c\"")));
        assert!(
            line.is_some_and(|line| line.contains(&format!("<f{number:05}>"))),
            "{number}: {text}"
        );
    }
}

#[test]
fn lldb_counts_one_rendezvous_and_knows_every_line() {
    let commands = [
        "breakpoint set --name __jit_debug_register_code --auto-continue true",
        "breakpoint set -f m00999.c -l 2",
        "run",
        "breakpoint list --brief 1",
        "breakpoint set --func-regex ^f0[0-9]+$",
        "breakpoint list 3",
    ];
    let text = in_lldb(&modules(), &commands, BATCHED);
    assert_in_order(
        &text,
        &["f00999(x=1) at m00999.c:2", "__jit_debug_register_code", "hit count = 1 "],
    );
    for number in 0..MODULES {
        let line = text.lines().rfind(|line| line.contains(&format!("`f{number:05} + ")));
        assert!(
            line.is_some_and(|line| line.contains(&format!("m{number:05}.c:2"))),
            "{number}: {text}"
        );
    }
}

#[test]
fn the_counts_follow_the_way_of_linking() {
    let scratch = modules();
    let counts = |arguments: &str| {
        let outcome = run(&scratch, &format!("{arguments} --stats")).status(3);
        ["links", "round trips", "rendezvous", "debug entries"]
            .map(|name| statistic(&outcome, name))
    };
    assert_eq!(counts("@modules main.o --executor spawn"), [1, 2, 1, 1]);
    assert_eq!(counts(BATCHED), [1001, 2003, 1, 1]);
    assert_eq!(counts("@modules main.o --batch 100 --compaction off"), [11, 23, 11, 11]);
    let [.., entries] = counts("@modules main.o --one-at-a-time");
    assert!(entries < 50, "{entries} entries are left after compaction");
}

#[test]
fn constructors_can_be_debugged_although_registration_is_off() {
    let scratch = Scratch::new();
    scratch.object(
        "a.c",
        "__attribute__((constructor)) void early(void) {}\nint main(void) {}",
        &[],
    );
    let text = in_gdb(&scratch, &["break early", "run"], "a.o --auto-register off");
    assert_in_order(&text, &["Breakpoint 1, early () at a.c:1"]);
}
