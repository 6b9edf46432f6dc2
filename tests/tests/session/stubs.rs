//! Stubs under gdb and lldb: stepping through them, and breakpoints that follow a replacement.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, lldb};

fn debug(steps: &str, for_gdb: &[&str], for_lldb: &[&str]) -> [String; 2] {
    let scratch = Scratch::new();
    let user =
        "int work(int);\nint user(void) {\n  int a = work(1);\n  int b = work(a);\n  return b;\n}";
    scratch.object("user.c", user, &[]);
    for (name, amount) in [("old", 1), ("new", 2)] {
        let text = format!(
            "int total;\nint work(int x) {{\n  total += {amount};\n  return x + total;\n}}"
        );
        scratch.object(&format!("{name}.c"), &text, &[]);
    }
    scratch.object("other.c", "int other(void) { return 0; }", &[]);
    let run = |mut debugger: Command, separator| {
        debugger.current_dir(scratch.root()).args([separator, env!("CARGO_BIN_EXE_session-host")]);
        debugger.args(steps.split_whitespace()).run().text()
    };
    [run(gdb(for_gdb), "--args"), run(lldb(for_lldb), "--")]
}

#[test]
fn step_goes_through_a_stub_and_next_goes_over_it() {
    for (links, file) in [
        ("link=lazy=old.o link=user.o", "old.c"),
        // The flush puts two tables of stubs in one entry.
        (
            "off link=replaceable=other.o link=replaceable=old.o flush on link=lazy,replace=new.o link=user.o",
            "new.c",
        ),
    ] {
        let commands = [
            "b user", "run", "step", "bt 2", "finish", "next", "step", "bt 2", "kill", "run",
            "next", "next",
        ];
        let [in_gdb, in_lldb] = debug(&format!("{links} call=user"), &commands, &commands);
        let at = format!("{file}:3");
        assert_in_order(
            &in_gdb,
            &[
                "#0  work (x=1)",
                &at,
                "#1 ",
                "user.c:3",
                "#0  work (x=",
                &at,
                "#1 ",
                "user.c:4",
                "4\t  int b",
                "5\t  return b",
            ],
        );
        let stops = [
            "(lldb) bt",
            &at,
            "user.c:3",
            "(lldb) bt",
            &at,
            "user.c:4",
            "(lldb) kill",
            "user.c:4",
            "user.c:5",
        ];
        assert_in_order(&in_lldb, &stops);
    }
}

#[test]
fn breakpoints_follow_to_the_new_version_which_shows_the_kept_variable() {
    let steps =
        "link=replaceable=old.o link=user.o call=user link=replace=new.o unload=0 call=user";
    let commands =
        ["b work", "b new.c:4", "run", "continue", "continue", "bt 2", "p total", "continue"];
    let [in_gdb, in_lldb] = debug(steps, &commands, &commands);
    assert_in_order(
        &in_gdb,
        &[
            "old.c:3",
            "old.c:3",
            "#0  work (x=1) at new.c:3",
            "user () at user.c:3",
            "$1 = 2",
            "new.c:4",
        ],
    );
    assert_in_order(
        &in_lldb,
        &["old.c:3", "old.c:3", "(lldb) bt", "new.c:3", "user.c:3", "(int) 2", "new.c:4"],
    );
}

#[test]
fn a_backtrace_leads_through_code_that_has_been_replaced() {
    let scratch = Scratch::new();
    scratch.object(
        "old.c",
        "void swap(void);\nint work(int n) {\n  swap();\n  return work(n) + 1;\n}",
        &[],
    );
    scratch.object("new.c", "\nint work(int n) {\n  return 0;\n}", &[]);
    scratch.object("user.c", "int work(int);\nint user(void) {\n  return work(7);\n}", &[]);
    let steps = ["swap=new.o", "link=replaceable=old.o", "link=user.o", "call=user"];
    let commands = ["b work", "run", "continue", "bt 3"];
    for (mut debugger, separator) in [(gdb(&commands), "--args"), (lldb(&commands), "--")] {
        debugger.current_dir(scratch.root()).args([separator, env!("CARGO_BIN_EXE_session-host")]);
        let frames =
            ["old.c:3", "#0", "(n=7) at new.c:3", "#1", "(n=7) at old.c:4", "#2", "user.c:3"];
        assert_in_order(&debugger.args(steps).run().text(), &frames);
    }
}
