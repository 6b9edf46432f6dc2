//! Cores and files of one CPU, read on the other.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, aarch64, jitscope, tool};
use serde_json::Value;

use crate::subjects::{dump_core, jit_host, source, waiting_host};
use crate::{function, text};

/// What `jitscope inspect --json ARGUMENTS` prints, which must be the same on both CPUs.
#[track_caller]
fn on_both(scratch: &Scratch, arguments: &[&str]) -> Value {
    let mut emulated = aarch64::qemu();
    emulated.arg(aarch64::jitscope_path());
    let [here, there] = [jitscope(), emulated].map(|mut command: Command| {
        command.current_dir(scratch.root()).args(["inspect", "--json"]).args(arguments);
        command.run().success().stdout
    });
    assert_eq!(here, there);
    serde_json::from_str(&here).unwrap()
}

/// `core` has the function `first`, and the one file that is merged from it is for `machine`.
fn assert_read_alike(scratch: &Scratch, machine: &str) {
    let listing = on_both(scratch, &["--core", "core"]);
    assert_eq!(listing["problems"], serde_json::json!([]));
    let address = text(&function(&listing["images"][0], "first")["address"]);
    on_both(scratch, &["--core", "core", "--merge", "merged"]);
    let header = tool("readelf").arg("-h").arg(scratch.path("merged")).run().success().stdout;
    assert!(header.contains(machine), "{header}");
    for file in ["core", "merged"] {
        let frame = &on_both(scratch, &[file, "--lookup", address])["matches"][0]["frames"][0];
        assert_eq!((text(&frame["function"]), frame["line"].as_u64()), ("first", Some(2)));
    }
}

#[test]
fn an_aarch64_core_is_read_alike_on_both() {
    let scratch = Scratch::new();
    let archive = source("aarch64/dumped.tar.gz");
    tool("tar").arg("xf").arg(archive).current_dir(scratch.root()).run().success();
    // The core names the program where it ran.
    let mut core = fs::read(scratch.path("core")).unwrap();
    let (then, now) = (b"/tmp/dumped", b".////dumped");
    while let Some(at) = core.windows(then.len()).position(|it| it == then) {
        core[at..][..now.len()].copy_from_slice(now);
    }
    scratch.write("core", core);
    assert_read_alike(&scratch, "AArch64");
}

#[test]
fn an_x86_64_core_is_read_alike_on_both() {
    let scratch = Scratch::new();
    jit_host(&scratch);
    let host = waiting_host(&scratch, "prepend first register wait");
    dump_core(&scratch, host.id());
    assert_read_alike(&scratch, "X86-64");
}
