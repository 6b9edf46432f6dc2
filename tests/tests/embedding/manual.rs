//! Every Rust and C block of docs/guide/embedding.md, compiled and run.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use jitscope_tests::{Run, Scratch, built, jitscope_path, tool, workspace};

use crate::support::{Linkage, assert_debuggable, c_host, with_jitscope};

fn blocks(language: &str) -> Vec<String> {
    let page = fs::read_to_string(workspace().join("docs/guide/embedding.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2);
    let code = |block: &str| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned());
    blocks.filter_map(code).collect()
}

fn with_add_object() -> Scratch {
    let scratch = Scratch::new();
    let source = scratch.write("add.c", "int add(int a, int b) { return a + b; }");
    scratch.build("gcc", &[source], &["-c", "-g"], "add.o");
    scratch.object("wrong.c", "int add(int a, int b) { return a - b; }", &[]);
    scratch.object("twice.c", "int add(int, int); int twice(int x) { return add(x, x); }", &[]);
    scratch
}

/// The flags that let rustc use the libraries which the `jitscope` command was built from.
fn library_flags() -> Vec<String> {
    let messages = fs::read_to_string(built("for-tests/artifacts.json")).unwrap();
    let library = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let (name, file) = (message["target"]["name"].as_str()?, message["filenames"][0].as_str()?);
        let is_wanted = ["jitscope", "jitscope_jit_runtime", "libc"].contains(&name);
        (is_wanted && file.ends_with(".rlib")).then(|| format!("--extern={name}={file}"))
    };
    let folder = format!("-Ldependency={}", jitscope_path().with_file_name("deps").display());
    messages.lines().filter_map(library).chain([folder]).collect()
}

fn run(scratch: &Scratch, program: &Path) -> String {
    with_jitscope(Command::new(program).current_dir(scratch.root())).run().success().text()
}

#[test]
fn the_rust_blocks_run() {
    let (scratch, flags, blocks) = (with_add_object(), library_flags(), blocks("rust"));
    assert_eq!(blocks.len(), 13);
    for block in blocks {
        let mut rustc = env::var_os("RUSTC").map_or_else(|| tool("rustc"), Command::new);
        rustc.args(["--edition=2024", "--deny=warnings", "-Cstrip=debuginfo"]).args(&flags);
        let program = scratch.path("block");
        rustc.arg(scratch.write("block.rs", block)).arg("-o").arg(&program).run().success();
        assert_eq!(run(&scratch, &program), "");
    }
}

#[test]
fn the_c_blocks_run_and_the_first_is_debuggable_in_few_lines() {
    let scratch = with_add_object();
    let [machine_code, objects, tiers, optimised] = blocks("c").try_into().unwrap();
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
