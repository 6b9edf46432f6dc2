//! The unwind rules that an engine gave to `__register_frame`, in each form of libgcc's registry.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use jitscope_inspect::process::Pid;
use jitscope_inspect::sources::perf::PerfFiles;
use jitscope_tests::{Background, Run, Scratch, built};
use serde_json::Value;

use crate::subjects::{dump_core, source};
use crate::{function, functions, hex, inspect, items, text};

/// Where registered_frames.c has its function number `index`.
fn code(index: u64) -> u64 {
    0x3000_0000 + 32 * index
}

fn engine(scratch: &Scratch, flags: &[&str]) -> Command {
    Command::new(scratch.build("gcc", &[source("registered_frames.c")], flags, "engine"))
}

fn start(mut engine: Command, orders: &str) -> Background {
    let mut running = engine.args(orders.split(' ')).background();
    running.await_stdout("wait 0");
    running
}

/// Julia brings a libgcc that is new enough to keep a tree.
fn julias_libgcc() -> PathBuf {
    let script = r#"print(Base.Libc.Libdl.dlpath("libgcc_s.so.1"))"#;
    Command::new(built("engines/julia/bin/julia"))
        .args(["--startup-file=no", "-e", script])
        .run()
        .success()
        .stdout
        .into()
}

fn starts(listing: &Value) -> BTreeSet<u64> {
    functions(listing).map(|function| hex(text(&function["address"]))).collect()
}

/// Some are sorted and some not, and there are enough for a tree of three levels.
fn assert_all_are_followed(scratch: &Scratch, engine: Command) {
    let mut running = start(engine, "add=300 search add=101 drop wait drop add=2 wait");
    let listing = inspect(&[&"--pid", &running.id().to_string()]);
    let [image] = items(&listing["images"]) else { panic!("{listing}") };
    assert_eq!((text(&image["kind"]), text(&image["origin"]["from"])), ("unwind", "libgcc"));
    assert_eq!(starts(&listing), (0..400).map(code).collect());
    assert_eq!(starts(&inspect(&[&dump_core(scratch, running.id())])), starts(&listing));

    let mut files = PerfFiles::of(Pid(running.id() as i32)).unwrap();
    assert_eq!([files.changes(), files.changes()].map(|it| it.nameless.len()), [400, 0]);
    running.send("\n");
    running.await_stdout("wait 1");
    let added = files.changes().nameless;
    assert!(added.iter().any(|(_, object)| object.regions()[0].range.start.0 == code(400)));
    assert!(added.len() <= 2, "{} are new", added.len());
}

#[test]
fn they_are_found_in_the_systems_stripped_libgcc() {
    let scratch = Scratch::new();
    assert_all_are_followed(&scratch, engine(&scratch, &["-shared-libgcc"]));
}

#[test]
fn they_are_found_in_a_new_libgccs_tree() {
    let scratch = Scratch::new();
    let mut engine = engine(&scratch, &["-shared-libgcc"]);
    engine.env("LD_PRELOAD", julias_libgcc());
    assert_all_are_followed(&scratch, engine);
}

#[test]
fn they_are_found_in_a_static_program_without_its_own() {
    let scratch = Scratch::new();
    assert_all_are_followed(&scratch, engine(&scratch, &["-static"]));
}

#[test]
fn code_that_a_perf_map_names_is_listed_once() {
    let scratch = Scratch::new();
    let running = start(engine(&scratch, &["-shared-libgcc"]), "add=2 map add=1 wait");
    let listing = inspect(&[&"--pid", &running.id().to_string()]);
    running.finish().success();
    let [named, nameless] = items(&listing["images"]) else { panic!("{listing}") };
    assert_eq!(hex(text(&function(named, "named")["address"])), code(1));
    assert_eq!(items(&nameless["functions"]).len(), 2);
    assert_eq!(starts(&listing), (0..3).map(code).collect());
}
