//! Code that comes and goes in any order, for a long time.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use jitscope_tests::{Run, Scratch};

use crate::support::{Linkage, c_host, input, libgcc_has_list, libraries, tables_of};

const LLVM: [&str; 2] = ["-Wl,--no-as-needed", "-l:libunwind.so.1"];
/// The first eight, and one for all the rest.
const FEW: u32 = 9;

fn tables(host: &Path, arguments: &[&str]) -> u32 {
    tables_of(Command::new(host).args(arguments))
}

#[test]
fn scattered_code_leaves_libgcc_few_tables_however_it_is_linked() {
    let scratch = Scratch::new();
    for (linkage, flags) in [
        (Linkage::Shared, &[][..]),
        (Linkage::Static, &["-static-libgcc", "-static-libstdc++", "-Wl,-z,relro,-z,now"]),
    ] {
        let host = c_host(&scratch, &input("scattered.cpp"), linkage, flags);
        for place in [&[][..], &["in the program"]] {
            let tables = tables(&host, place);
            assert!(tables <= FEW || !libgcc_has_list(), "{tables} with {flags:?} {place:?}");
        }
    }
}

#[test]
fn scattered_code_leaves_llvms_libunwind_few_tables() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("scattered.cpp"), Linkage::Shared, &LLVM);
    assert_eq!(tables(&host, &[]), FEW);
    // How many there are then depends on the version, but exceptions must pass.
    tables(&host, &["in the program"]);
}

#[test]
fn a_static_program_has_its_tables_merged_instead() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("throw.cpp"), Linkage::Static, &["-static"]);
    let tables = tables(&host, &[]);
    assert!(tables > FEW && (tables < 50 || !libgcc_has_list()), "{tables}");
}

#[test]
fn exceptions_outlive_a_library_that_is_closed() {
    let scratch = Scratch::new();
    let include = format!("-I{}", libraries().join("../include").display());
    let host = scratch.build("g++", &[input("unloaded_engine.cpp")], &[&include], "host");
    let outcome = Command::new(host).arg(libraries().join("libjitscope.so")).run();
    assert_eq!(outcome.success().text(), "caught\n");
}

#[test]
fn four_threads_doing_everything_hold_no_more_in_the_end() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("soak.cpp"), Linkage::Shared, &[]);
    let module = scratch.build("gcc", &[input("soak_module.c")], &["-g", "-c"], "module.o");
    let report = Command::new(host).arg(module).arg("12").run().success().stdout;
    let round = |number: usize| -> BTreeMap<_, u64> {
        let words: Vec<_> = report.lines().nth(number - 1).unwrap().split(' ').collect();
        words.chunks(2).map(|pair| (pair[0], pair[1].parse().unwrap())).collect()
    };
    // Between the two come some 5,000 registrations and 1,000 links.
    let (warm, last) = (round(4), round(12));
    for (count, slack) in
        [("registrations", 0), ("descriptors", 0), ("mappings", 24), ("heap_kb", 200)]
    {
        assert!(last[count] <= warm[count] + slack, "{count}\n{report}");
    }
    assert!(last["entries"] < last["registrations"] / 3, "{report}");
}
