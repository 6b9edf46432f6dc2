//! An engine that is stripped as a distribution ships it, with its symbols in a separate file.

use std::fs;
use std::process::Command;

use jitscope_tests::{Background, Run, jitscope, tool};

use crate::support::{Engine, assert_same, entries_listed, wrapped};

const BUILD_ID: &str = "-Wl,--build-id=0x0123456789abcdef";
const NO_BUILD_ID: &str = "-Wl,--build-id=none";

/// An engine whose symbols have been moved to `engine.debug`, beside it.
fn stripped(flags: &[&str]) -> Engine {
    let engine = Engine::build_with(flags);
    shell(&engine, "objcopy --only-keep-debug engine engine.debug").run().success();
    shell(&engine, "objcopy --strip-all --add-gnu-debuglink=engine.debug engine").run().success();
    engine
}

fn shell(engine: &Engine, script: &str) -> Command {
    let mut shell = tool("sh");
    shell.args(["-ec", script]).current_dir(engine.0.root());
    shell
}

/// Whether `jitscope inspect` finds the code of an engine that is about to wait.
fn is_found(mut program: Background) -> bool {
    program.await_stdout("waiting");
    let listing = jitscope().args(["inspect", "--pid", &program.id().to_string()]).run();
    listing.stdout.contains("f007")
}

#[test]
fn its_code_is_merged_and_stopped_in() {
    let engine = stripped(&[]);
    let session = || engine.gdb(&["break f099", "run", "backtrace 1"], "each:0:100");
    assert_same(session(), &["Breakpoint 1, f099 (x=99"]);
    let mut listing = engine.gdb(&["break checkpoint", "run", "maint info jit"], "each:0:100 mark");
    assert_eq!(entries_listed(&listing.run().stdout), 100);
    assert!((1..10).contains(&entries_listed(&wrapped(&listing).run().stdout)));

    let commands = ["breakpoint set -n f099", "run", "frame variable x"];
    assert_same(engine.lldb(&commands, "each:0:100"), &["stop reason = breakpoint", "x = 99"]);
}

#[test]
fn a_link_is_followed_only_to_a_file_of_the_same_build() {
    for (id, other_id) in [(BUILD_ID, "-Wl,--build-id=0xfedcba98"), (NO_BUILD_ID, NO_BUILD_ID)] {
        let engine = stripped(&[id]);
        let start = || shell(&engine, "exec ./engine load:0:8 wait").background();
        assert!(is_found(start()), "{id}");
        shell(&engine, "mkdir .debug; mv engine.debug .debug").run().success();
        assert!(is_found(start()), "{id}");

        // Its symbols are at the same addresses, but nothing says so.
        let other = stripped(&[other_id]);
        fs::copy(other.0.path("engine.debug"), engine.0.path(".debug/engine.debug")).unwrap();
        assert!(!is_found(start()), "{id}");
        engine.0.write(".debug/engine.debug", b"\x7fELF and no more");
        assert!(!is_found(start()), "{id}");
    }
}

#[test]
fn the_debug_folder_of_a_container_is_searched() {
    let engine = stripped(&[BUILD_ID]);
    let mirrored = format!("{}/engine.debug", engine.0.root().canonicalize().unwrap().display());
    shell(&engine, "mv engine.debug hidden").run().success();
    for place in ["/.build-id/01/23456789abcdef.debug", &mirrored] {
        let script = format!(
            "mount -t tmpfs none /usr/lib/debug
             install -D hidden /usr/lib/debug{place}
             exec ./engine load:0:8 wait"
        );
        let mut container = tool("unshare");
        container.args(["--map-root-user", "--mount", "sh", "-ec", &script]);
        assert!(is_found(container.current_dir(engine.0.root()).background()), "{place}");
    }
}
