//! `jitscope stacks --core`.

use std::fs;
use std::path::{Path, PathBuf};

use jitscope_tests::{Outcome, Run, Scratch, assert_in_order, gdb, jitscope, jitscope_path, tool};

use crate::support::{build, start};

fn stacks(core: &Path) -> Outcome {
    jitscope().args(["stacks", "--core"]).arg(core).run()
}

/// Has the kernel dump the core of `command`.
fn dump(scratch: &Scratch, command: &str) -> PathBuf {
    let script = format!("ulimit -c unlimited; exec {command}");
    tool("sh")
        .args(["-c", &script])
        .arg(jitscope_path())
        .current_dir(scratch.root())
        .run()
        .status(128 + 11);
    let files = fs::read_dir(scratch.root()).unwrap().flatten();
    let mut cores = files.filter(|it| it.file_name().to_string_lossy().starts_with("core"));
    cores.next().expect("a core, which needs a plain core_pattern").path()
}

#[test]
fn a_core_has_the_crash_and_its_jit_frames() {
    let scratch = Scratch::new();
    scratch.build(
        "gcc",
        &[jitscope_tests::fixture("stacks/busy.c")],
        &["-g", "-fPIC", "-c"],
        "busy.o",
    );
    let shown = stacks(&dump(&scratch, r#""$0" run busy.o -- -1"#)).success().stdout;
    assert_in_order(
        &shown,
        &["crashed in thread", "SIGSEGV", "checkout at", "busy.c:6", "main at", "_start"],
    );
}

#[test]
fn one_from_gdb_has_every_thread() {
    let scratch = Scratch::new();
    let (program, core) = (start(&build(&scratch, "threads"), &["2"]), scratch.path("dump"));
    gdb(&[&format!("gcore {}", core.display())])
        .args(["-p", &program.id().to_string()])
        .run()
        .success();
    let shown = stacks(&core).success().stdout;
    ["in main at", "in wait_for_ever at", "in spin at"]
        .iter()
        .for_each(|it| assert_in_order(&shown, &[it]));
    assert!(!shown.contains("crashed") && !shown.contains("cannot be read"), "{shown}");
}

#[test]
fn a_cut_core_gives_a_marked_part_or_a_clear_error() {
    let scratch = Scratch::new();
    build(&scratch, "busy");
    let core = dump(&scratch, "./busy -1");
    let bytes = fs::read(&core).unwrap();
    let shown = stacks(&scratch.write("half", &bytes[..bytes.len() / 2])).status(2);
    assert_in_order(
        &shown.text(),
        &["nothing is mapped there", "checkout at", "cannot be read", "is cut short by"],
    );
    assert_in_order(
        &stacks(&scratch.write("start", &bytes[..2000])).status(125).stderr,
        &["start: ", "core file"],
    );
    assert_in_order(&stacks(&scratch.path("busy")).status(125).stderr, &["not a core file"]);

    fs::copy(build(&scratch, "threads"), scratch.path("busy")).unwrap();
    let shown = stacks(&core).text();
    assert!(
        shown.contains("busy: the file has changed") && !shown.contains("threads.c"),
        "{shown}"
    );
}
