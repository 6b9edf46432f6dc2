//! `jitscope inspect` on live processes and on their cores.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, jitscope, python_tool};
use serde_json::{Value, json};

use crate::subjects::{self, dump_core, source, waiting_host};
use crate::{function, functions, hex, inspect, items, text};

fn names(listing: &Value) -> Vec<&str> {
    functions(listing).map(|function| text(&function["name"])).collect()
}

#[test]
fn llvmlite_and_wasmtime_in_one_process_are_named_live_and_from_a_core() {
    let scratch = Scratch::new();
    let mut python = Command::new(python_tool("bin/python")).arg(source("engines.py")).background();
    let address = python.await_stdout("ready");
    let (pid, core) = (python.id().to_string(), dump_core(&scratch, python.id()));

    let listing = inspect(&[&"--pid", &pid]);
    assert_eq!(listing["problems"], json!([]));
    assert_eq!(inspect(&[&"--core", &core]), listing);
    let from = |library: &str| {
        let mut images = items(&listing["images"]).iter();
        images.find(|image| text(&image["origin"]["file"]).ends_with(library)).unwrap()
    };
    assert_eq!(function(from("libllvmlite.so"), "llvmlite_triple")["address"], address);
    let wasm = function(from("_libwasmtime.so"), "wasm[0]::function[0]::wasm_double");

    let found = inspect(&[&"--core", &core, &"--lookup", &address]);
    let frame = json!({
        "function": "llvmlite_triple", "file": "/source/triple.py", "line": 42, "column": null,
    });
    assert_eq!(found["matches"][0]["frames"], json!([frame]));
    let inside = format!("{:x}", hex(text(&wasm["address"])) + 4);
    let found = inspect(&[&"--pid", &pid, &"--lookup", &inside]);
    assert_eq!(found["matches"][0]["frames"][0]["function"], "wasm_double", "{found}");

    assert!(python.finish().success().stdout.ends_with("result 42\n"));
}

#[test]
fn damaged_lists_get_a_message_and_whatever_was_readable() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    for (damage, message, readable) in [
        ("append third cycle", "has a cycle", "first second third"),
        ("no-previous append third", "half linked", "first second third"),
        ("load third register", "is being registered but is not on it", "first second third"),
        ("huge append third", "its 4611686018427387904 bytes at", "first third"),
        ("garbage append third", "not a 64-bit little-endian ELF file", "first third"),
        ("wild-next", "memory at 0x1000 cannot be read", "first second"),
        ("odd-next", "not aligned", "first second"),
        ("bad-version engine ./engine.so append third", "version 99 is not supported", "third"),
    ] {
        let host = waiting_host(&scratch, &format!("append first append second {damage} wait"));
        let listing = inspect(&[&"--pid", &host.id().to_string()]);
        assert_eq!(names(&listing).join(" "), readable, "{damage}");
        let [problem] = items(&listing["problems"]) else { panic!("{damage}: {listing}") };
        assert!(text(problem).contains(message), "{damage}: {problem}");
        host.finish().success();
    }
}

#[test]
fn a_garbage_list_in_a_core_is_survived_and_so_is_a_core_cut_short() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "append first append second huge append third cycle wait");
    let core = dump_core(&scratch, host.id());
    // A core is recognised without `--core`, too.
    let outcome = jitscope().arg("inspect").arg(&core).run().success();
    assert_in_order(&outcome.stdout, &["1: JIT entry", "first", "2: JIT entry", "third"]);
    assert_in_order(&outcome.stderr, &["warning:", "has a cycle", "warning:", "run into memory"]);

    let cut = scratch.write("cut", &fs::read(&core).unwrap()[..8192]);
    let outcome = jitscope().args(["inspect", "--core"]).arg(cut).run().status(125);
    assert!(outcome.stderr.contains("the core file is cut short"), "{}", outcome.stderr);
}

#[test]
fn a_file_rebuilt_since_the_core_is_not_trusted() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "append first engine ./engine.so append second wait");
    let core = dump_core(&scratch, host.id());
    host.finish().success();
    scratch.build("gcc", &[source("engine.c")], &["-shared", "-fPIC"], "engine.so");
    let listing = inspect(&[&"--core", &core]);
    assert_eq!(names(&listing), ["first"]);
    assert!(text(&listing["problems"][0]).contains("engine.so: the file has changed"), "{listing}");
}

#[test]
fn an_engine_that_is_only_mapped_as_data_has_no_descriptor() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "map engine.so append first wait");
    let listing = inspect(&[&"--pid", &host.id().to_string()]);
    assert_eq!((names(&listing), &listing["problems"]), (vec!["first"], &json!([])));
}

#[test]
fn lookup_and_extract() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "append first append second wait");
    let inspect_host = |arguments: &[&str]| {
        let mut command = jitscope();
        command.current_dir(scratch.root()).args(["inspect", "--pid", &host.id().to_string()]);
        command.args(arguments).run()
    };

    let found = inspect_host(&["--lookup", "0x21001007"]).success().stdout;
    assert_in_order(&found, &["0x21001007 in image 2: second+0x7 at ", "function.c:3"]);
    assert_eq!(inspect_host(&["--lookup", "10"]).status(1).stdout, "0x10 is in no image\n");

    inspect_host(&["--extract", "out"]).success();
    let read = |name| fs::read(scratch.path(name)).unwrap();
    assert!(read("out/1.elf") == read("first") && read("out/2.elf") == read("second"));
    fs::remove_file(scratch.path("out/1.elf")).unwrap();
    assert!(inspect_host(&["--extract", "out"]).status(125).stderr.contains("out/2.elf"));
    assert!(!scratch.path("out/1.elf").exists() && read("out/2.elf") == read("second"));
}

#[test]
fn rocm_code_objects_are_read_live_and_from_a_core() {
    let scratch = Scratch::new();
    let code_object = subjects::code_object(&scratch, "sa xpy.hsaco");
    let mut host = Command::new(subjects::rocm_host(&scratch));
    let mut host = host.arg(code_object).arg("wait").background();
    host.send("\n");
    let own_list = [host.await_stdout("at both:"), host.await_stdout("at both:")];
    host.await_stdout("waiting at both");

    let listing = inspect(&[&"--pid", &host.id().to_string()]);
    assert_eq!(inspect(&[&"--core", &dump_core(&scratch, host.id())]), listing);
    assert_eq!(items(&listing["images"]).len(), 2, "{listing}");
    for (image, own) in items(&listing["images"]).iter().zip(own_list) {
        assert_eq!(
            format!("{} {}", text(&image["load_address"]), text(&image["origin"]["uri"])),
            own
        );
        let kernel = text(&function(image, "saxpy")["address"]).to_owned();
        let found = inspect(&[&"--pid", &host.id().to_string(), &"--lookup", &kernel]);
        let frame = &found["matches"][0]["frames"][0];
        assert!(text(&frame["file"]).ends_with("saxpy.cl") && frame["line"] == 4, "{found}");
    }
    host.finish().success();
}

#[test]
fn a_missing_process_is_named() {
    let outcome = jitscope().args(["inspect", "--pid", "2147483647"]).run().status(125);
    assert_eq!(outcome.stderr, "error: there is no process 2147483647\n");
}
