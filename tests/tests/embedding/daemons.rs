//! Hosts that fork, close descriptors, give up privileges or outlive their files.

use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order};

use crate::support::{Linkage, c_host, input, libraries};

/// Returns the host's process id, and the rest of its output.
fn run(scratch: &Scratch, scenario: &str) -> (String, String) {
    let mut host = Command::new(c_host(scratch, &input("daemon.c"), Linkage::Shared, &[]));
    host.current_dir(scratch.root()).env_remove("JITDUMPDIR").arg(scenario);
    let output = host.run().success().stdout;
    output.split_once('\n').map(|(id, rest)| (id.into(), rest.into())).unwrap()
}

fn jitdump(scratch: &Scratch, process: &str) -> String {
    fs::read(scratch.path(&format!("jit-{process}.dump"))).unwrap().escape_ascii().to_string()
}

#[test]
fn a_child_that_was_forked_during_a_registration_can_register() {
    run(&Scratch::new(), "forks");
}

#[test]
fn perf_hears_of_new_code_and_the_hosts_files_stay_its_own_after_descriptors_are_closed() {
    let scratch = Scratch::new();
    let (process, _) = run(&scratch, "closes");
    let path = format!("/tmp/perf-{process}.map");
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    for file in [map, jitdump(&scratch, &process)] {
        assert_in_order(&file, &["toy_0", "toy_1", "toy_2"]);
        assert!(!file.contains("stray"));
    }
    assert_eq!(fs::read_to_string(scratch.path("own.log")).unwrap(), ".".repeat(16));
}

#[test]
fn jitdump_has_the_code_of_a_process_that_is_not_dumpable() {
    let scratch = Scratch::new();
    let (process, _) = run(&scratch, "drops-privileges");
    assert_in_order(&jitdump(&scratch, &process), &[r"toy_0\x00UH\x89\xe5", r"\xc9\xc3"]);
}

#[test]
fn the_relevant_entry_describes_the_code_that_was_just_registered() {
    run(&Scratch::new(), "hands-on-each-entry");
}

#[test]
fn the_self_check_tells_a_replaced_library_from_one_in_a_memfd() {
    let scratch = Scratch::new();
    fs::copy(libraries().join("libjitscope.so"), scratch.path("copy.so")).unwrap();
    scratch.write("newer.so", "");
    let (_, output) = run(&scratch, "./copy.so");
    assert_in_order(&output, &["visible\n", "/copy.so: it has been deleted or replaced"]);
}
