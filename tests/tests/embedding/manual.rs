//! Every Rust and C block of the guides to embedding and to notebooks, compiled and run.

use std::fs;
use std::path::Path;
use std::process::Command;

use jitscope_tests::{Run, Scratch, workspace};

use crate::support::{Linkage, assert_debuggable, blocks, c_host, rust_host, with_jitscope};

fn with_add_object() -> Scratch {
    let scratch = Scratch::new();
    let source = scratch.write("add.c", "int add(int a, int b) { return a + b; }");
    scratch.build("gcc", &[source], &["-c", "-g"], "add.o");
    scratch.object("wrong.c", "int add(int a, int b) { return a - b; }", &[]);
    scratch.object("twice.c", "int add(int, int); int twice(int x) { return add(x, x); }", &[]);
    // The page has this in a comment.
    let page = fs::read_to_string(workspace().join("docs/guide/notebooks.md")).unwrap();
    let cell = String::from_iter(page.lines().filter_map(|line| line.strip_prefix("    //    ")));
    let header = workspace().join("capi/include/jitscope.h");
    scratch.object("cell.c", &cell, &["-include", "stdio.h", "-include", header.to_str().unwrap()]);
    scratch
}

fn run(scratch: &Scratch, program: &Path) -> String {
    with_jitscope(Command::new(program).current_dir(scratch.root())).run().success().text()
}

#[test]
fn the_rust_blocks_run() {
    let scratch = with_add_object();
    let blocks = ["embedding", "notebooks"].map(|page| blocks(page, "rust")).concat();
    assert_eq!(blocks.len(), 14);
    for block in blocks {
        let crates = ["jitscope", "jitscope_jit_runtime", "libc"];
        let program = rust_host(&scratch, &block, "artifacts.json", &crates);
        assert_eq!(run(&scratch, &program), "");
    }
}

#[test]
fn the_c_blocks_run_and_the_first_is_debuggable_in_few_lines() {
    let scratch = with_add_object();
    let [machine_code, objects, tiers, optimised] = blocks("embedding", "c").try_into().unwrap();
    assert!(machine_code.lines().filter(|line| line.contains("jitscope_")).count() < 15);

    let source = scratch.write("machine_code.c", machine_code);
    for (linkage, flags) in [(Linkage::Shared, &[][..]), (Linkage::Static, &["-no-pie"])] {
        let host = c_host(&scratch, &source, linkage, flags);
        assert_eq!(run(&scratch, &host), "called from JIT-compiled code\n");
        assert_debuggable(&[&host], "call_back", "script.toy", "main");
    }

    let host = c_host(&scratch, &scratch.write("objects.c", objects), Linkage::Shared, &[]);
    assert_eq!(run(&scratch, &host), "2 + 3 = 5\n");
    let host = c_host(&scratch, &scratch.write("tiers.c", tiers), Linkage::Shared, &[]);
    assert_eq!(run(&scratch, &host), "0, then 8\n");

    let host = c_host(&scratch, &scratch.write("optimised.c", optimised), Linkage::Shared, &[]);
    assert_eq!(run(&scratch, &host), "");
}
