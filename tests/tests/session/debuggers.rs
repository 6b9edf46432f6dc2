//! What debuggers know as a session toggles AutoRegisterCode, unloads and redefines.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, lldb};

/// `a.o`, `b.o` and `c.o` each define the function of that name; `new_b.o` is another `b`.
fn debug(mut debugger: Command, steps: &str) -> String {
    let scratch = Scratch::new();
    for (file, name, value) in [("a", "a", 1), ("b", "b", 2), ("c", "c", 3), ("new_b", "b", 20)] {
        scratch.object(
            &format!("{file}.c"),
            &format!("int fn_{name}(void) {{ return {value}; }}"),
            &[],
        );
    }
    let flusher = "void jitscope_flush(void); int flusher(void) { jitscope_flush(); return 0; }";
    scratch.object("flusher.c", flusher, &[]);
    debugger.current_dir(scratch.root()).arg(env!("CARGO_BIN_EXE_session-host"));
    debugger.args(steps.split_whitespace()).run().text()
}

/// Which of the functions each debugger knows at each checkpoint.
fn assert_known(steps: &str, expected: &[&str]) {
    let known = |text: String, stop: &str, mark: &dyn Fn(char) -> String| {
        let stops = text.split(stop).skip(1);
        let found: Vec<String> = stops
            .map(|it| "abc".chars().filter(|name| it.contains(&mark(*name))).collect())
            .collect();
        assert_eq!(found, expected, "{text}");
    };
    let rounds = |first: [&'static str; 2], look| {
        [&first[..], &[look, "continue"].repeat(expected.len())].concat()
    };

    let mut debugger = gdb(&rounds(["break checkpoint", "run"], "info functions ^fn_[abc]$"));
    debugger.arg("--args");
    known(debug(debugger, steps), "All functions matching", &|name| {
        format!("int fn_{name}(void);")
    });

    // A lookup that finds nothing would end lldb's batch.
    let mut debugger = lldb(&rounds(
        ["breakpoint set --name checkpoint", "run"],
        "image lookup -r -s ^(fn_[abc]|__jit_debug_register_code)$",
    ));
    debugger.arg("--");
    known(debug(debugger, steps), "(lldb) image lookup", &|name| format!("`fn_{name} at"));
}

#[test]
fn auto_register_can_change_between_requests() {
    let steps = "off link=a.o checkpoint on link=b.o checkpoint off link=c.o unload=1 checkpoint flush checkpoint";
    assert_known(steps, &["", "b", "b", "ac"]);
}

#[test]
fn linked_code_can_flush() {
    assert_known("off link=a.o link=flusher.o checkpoint call=flusher checkpoint", &["", "a"]);
}

#[test]
fn one_module_of_a_merged_entry_can_go() {
    let steps = "off link=a.o link=b.o link=c.o flush checkpoint on unload=1 checkpoint unload=0 checkpoint";
    assert_known(steps, &["abc", "ac", "c"]);
}

#[test]
fn breakpoints_hit_the_new_definition_and_still_the_neighbours() {
    let steps = "off link=a.o link=b.o link=c.o flush on call=fn_b unload=1 link=new_b.o call=fn_b call=fn_c";
    let mut debugger =
        gdb(&["break fn_b", "break fn_c", "run", "continue", "continue", "continue"]);
    debugger.arg("--args");
    let expected =
        ["fn_b () at b.c:1", "fn_b () at new_b.c:1", "fn_c () at c.c:1", "exited normally"];
    assert_in_order(&debug(debugger, steps), &expected);

    let mut debugger =
        lldb(&["breakpoint set -n fn_b -n fn_c", "run", "continue", "continue", "continue"]);
    debugger.arg("--");
    let expected =
        ["`fn_b at b.c:1", "`fn_b at new_b.c:1", "`fn_c at c.c:1", "exited with status = 0"];
    assert_in_order(&debug(debugger, steps), &expected);
}
