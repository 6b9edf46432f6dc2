//! Registered ELF images under real debuggers, and a descriptor that two copies of jitscope share.

use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, tool};

use crate::support::{Linkage, c_host, in_gdb, in_lldb, input, libraries};

#[test]
fn merged_and_single_images_keep_their_lines_and_variables_beside_one_that_stays_alone() {
    let scratch = Scratch::new();
    let unit = scratch.build("clang-22", &[input("unit_image.c")], &["-c", "-g"], "unit.o");
    let alone = scratch.path("alone.o");
    let link = format!("--add-gnu-debuglink={}", unit.display());
    tool("objcopy").arg(link).args([&unit, &alone]).run().success();
    let host = c_host(&scratch, &input("many_images.c"), Linkage::Shared, &[]);

    for when in ["flush", "each"] {
        let commands = |show| ["b unit_0077", "b unit_1001", "run", "next", show, "bt", "c", "c"];
        let text = in_gdb(&commands("info locals"), &[&host, &when, &unit, &alone]);
        assert_in_order(
            &text,
            &["unit_0077 (n=5)", "unit_image.c:2", "tripled = 15", "#1", "main"],
        );
        assert_in_order(&text, &["unit_1001 (n=15)", "unit_image.c:2", "45\n"]);
        let text = in_lldb(&commands("v"), &[&host, &when, &unit, &alone]);
        assert_in_order(
            &text,
            &["unit_0077(n=5) at unit_image.c:2", "tripled = 15", "#1", "`main"],
        );
        assert_in_order(&text, &["unit_1001(n=15) at unit_image.c:2", "status = 0"]);
    }
}

#[test]
fn two_copies_that_share_a_descriptor_take_turns() {
    let scratch = Scratch::new();
    let flags = ["-Wl,--export-dynamic-symbol=__jit_debug_descriptor"];
    let host = c_host(&scratch, &input("two_copies.c"), Linkage::Static, &flags);
    Command::new(host).arg(libraries().join("libjitscope.so")).run().success();
}
