//! Archives of every kind and in every order, and objects at the limits of ELF.

use std::process::Command;

use jitscope_tests::{Run, Scratch};

use crate::{run, statistic};

/// `main` needs `a`, which needs `b`, which needs `c`. Nothing needs `unused`, which cannot link.
fn chain() -> Scratch {
    let scratch = Scratch::new();
    let member = |name: &str, body: &str| {
        let text = format!(
            "int puts(const char *), a(void), b(void), c(void), nowhere(void);
             __attribute__((constructor)) static void start(void) {{ puts(\"{name}\"); }}
             int {name}(void) {{ return {body}; }}"
        );
        scratch.object(&format!("{name}.c"), &text, &[]);
    };
    member("main", "a()");
    member("a", "b() + 1");
    member("b", "c() + 1");
    member("c", "1");
    member("unused", "nowhere()");
    scratch
}

#[test]
fn members_are_pulled_on_demand_in_the_native_order() {
    let scratch = chain();
    let members = ["c.o", "unused.o", "a.o", "b.o"];
    scratch.archive("rcs", "plain.a", &members);
    scratch.archive("rcS", "no-index.a", &members);
    scratch.archive("rcsT", "thin.a", &members);
    let expected = Command::new(scratch.build("gcc", &["main.o", "plain.a"], &[], "native")).run();
    assert_eq!((expected.status, expected.stdout.as_str()), (3, "main\na\nb\nc\n"));
    for archive in ["plain.a", "no-index.a", "thin.a"] {
        for way in ["", "--one-at-a-time", "--lazy"] {
            assert_eq!(
                run(&scratch, &format!("main.o {archive} {way}")),
                expected,
                "{archive} {way}"
            );
        }
    }
}

#[test]
fn any_order_links() {
    let scratch = chain();
    scratch.archive("rcs", "outer.a", &["a.o", "c.o", "unused.o"]);
    scratch.archive("rcs", "inner.a", &["b.o"]);
    scratch.archive("rcs", "entry.a", &["main.o"]);
    for order in ["main.o outer.a inner.a", "inner.a outer.a main.o", "outer.a entry.a inner.a"] {
        let outcome = run(&scratch, &format!("--stats {order}")).status(3);
        assert_eq!(statistic(&outcome, "objects"), 4, "{order}");
    }
}

#[test]
fn weak_references_pull_nothing_but_a_tentative_definition_pulls_its_value() {
    let scratch = Scratch::new();
    let text = "int value; int optional(void) __attribute__((weak));
                int main(void) { return value + (optional ? 100 : 0); }";
    scratch.object("main.c", text, &["-fcommon"]);
    scratch.object("value.c", "int value = 5;", &[]);
    scratch.object("optional.c", "int optional(void) { return 0; }", &[]);
    scratch.archive("rcs", "lib.a", &["value.o", "optional.o"]);
    Command::new(scratch.build("gcc", &["main.o", "lib.a"], &[], "native")).run().status(5);
    run(&scratch, "main.o lib.a").status(5);
}

#[test]
fn an_object_may_have_more_sections_than_sixteen_bits_count() {
    let scratch = Scratch::new();
    let mut text = String::from(".globl main\nmain: xor %eax, %eax\njmp f0\n");
    for index in 0..66_000 {
        text += &format!(".section .text.{index},\"ax\"\nf{index}: inc %eax\njmp f{}\n", index + 1);
    }
    scratch.write("many.s", text + ".globl f66000\nf66000: ret\n");
    scratch.build("clang", &["many.s"], &["-c"], "many.o");
    run(&scratch, "many.o").status(66_000 % 256);
}
