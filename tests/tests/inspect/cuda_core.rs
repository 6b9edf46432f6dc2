//! CUDA cores: made-up state around real cubins. The expected values are what cuda-gdb 13.2 shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, cuda, jitscope, python_tool};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::subjects::source;
use crate::{inspect, items, text};

pub fn compile(scratch: &Scratch, kernel: &str, more_flags: &str) -> PathBuf {
    cuda::ptx(scratch, &source("cuda_core").join(kernel), &format!("-g {more_flags}"))
}

/// `script` is one of the two generators, with its arguments.
pub fn core(scratch: &Scratch, ptx: &Path, debug_flag: &str, script: &[&str]) -> PathBuf {
    let cubin = cuda::cubin(scratch, ptx, &[debug_flag, "-arch=sm_80"], "kernel.cubin");
    let core = scratch.path("kernel.core");
    let mut python = Command::new(python_tool("bin/python"));
    python.arg("-B").arg(source("cuda_core").join(script[0]));
    python.args([&cubin, &core]).args(&script[1..]).run().success();
    core
}

pub fn sample(scratch: &Scratch) -> PathBuf {
    core(scratch, &compile(scratch, "kernel.cu", "-O0"), "-g", &["make_core.py"])
}

pub fn optimised(scratch: &Scratch, more: &[&str]) -> PathBuf {
    let ptx = compile(scratch, "inlined.cu", "-O2 --cuda-noopt-device-debug");
    core(scratch, &ptx, "-g", &[&["make_variant.py", "_Z3putPii1P"], more].concat())
}

/// The offsets in the file of the headers of one type of section, and of their contents.
pub fn sections(core: &[u8], kind: u32) -> Vec<(usize, usize)> {
    let header = elf::FileHeader64::<LE>::parse(core).unwrap();
    let all =
        (header.e_shoff(LE) as usize..).step_by(64).zip(header.section_headers(LE, core).unwrap());
    let wanted = all.filter(|(_, section)| section.sh_type(LE).0 == elf::SHT_LOUSER + kind);
    wanted.map(|(at, section)| (at, section.sh_offset(LE) as usize)).collect()
}

pub fn report(core: &Path) -> String {
    let text = jitscope().arg("inspect").arg(core).run().success().text();
    text.replace(&format!("{}/", source("cuda_core").display()), "")
}

#[test]
fn the_sample_shows_which_thread_crashed_where_and_with_what_values() {
    let scratch = Scratch::new();
    let core = sample(&scratch);
    assert_in_order(
        &report(&core),
        &[
            "device 0: Synthetic GPU (sm_80)\n\nWarp Illegal Address at 0x7f001000",
            " in put at kernel.cu:9\nin scatter<<<(2,1,1),(64,1,1)>>>, block (1,0,0) thread (37,0,0)\n",
            "on device 0, SM 1, warp 1, lane 5\n\n#0 ",
            "in put (slot=0x7f0060000000, value=201) at kernel.cu:9\n        doubled = 402\n#1 ",
            "in scatter (out=0x7f0020000000, places=0x7f0020001000) at kernel.cu:16\n",
            "        thread = 37\n        index = 101\n\nother threads:\n    127 at ",
        ],
    );
    let listing = inspect(&[&"--core", &core]);
    let Value::Object(crash) = &listing["cuda_core"] else { panic!("{listing}") };
    let (thread, pc) = (&crash["thread"], text(&crash["exception"]["pc"]));
    assert_eq!((&crash["partial"], &crash["exception"]["code"]), (&json!(false), &json!(14)));
    assert_eq!((&thread["block"], &thread["thread"]), (&json!([1, 0, 0]), &json!([37, 0, 0])));
    assert_eq!(
        thread["frames"][0]["locals"],
        json!([{"name": "doubled", "value": "402", "missing": null}])
    );
    assert_eq!(inspect(&[&core, &"--lookup", &pc])["matches"][0]["frames"][0]["line"], 9);
}

#[test]
fn optimised_code_with_diverged_lanes_on_a_second_device() {
    let scratch = Scratch::new();
    assert_in_order(
        &report(&optimised(&scratch, &["--devices", "2"])),
        &[
            "block (1,0,0) thread (35,0,0)\non device 1, SM 1, warp 1, lane 3",
            "in store(int*, int) (slot=0x3ed000003ec, value=1000) at inlined.cu:6 (inlined)\n        tripled = 1006\n#1 ",
            "in put(int*, int, P) (slot=<optimized out>, ",
            "at inlined.cu:9\n        inner = <optimized out>\n        d = 2.141093753582e-311\n",
            "in scatter (out=0x3ea000003f8, places=0x40500000404, f=1.435e-42) at inlined.cu:14\n",
            // cuda-gdb cannot read this one: the source sets `a` to `thread`, `b` to `f`, and `c`.
            "p = {a = 1023, b = 1.435e-42, c = {1, 2}}\n        thread = 1023\n",
            "128 at ",
            "on device 0, ",
            "108 at ",
            "on device 1, from block (0,0,0) thread (0,0,0) to block (1,0,0) thread (59,0,0)",
            " 15 at ",
            "from block (1,0,0) thread (32,0,0) to block (1,0,0) thread (47,0,0)",
        ],
    );
}

#[test]
fn line_information_alone_gives_lines_and_inlined_calls() {
    let scratch = Scratch::new();
    let ptx = source("cuda_core/line_info.ptx");
    let core = core(&scratch, &ptx, "-lineinfo", &["make_variant.py", "scatter"]);
    let frames =
        ["in store at /src/store.h:3 (inlined)\n#1 ", "in scatter at /src/kernel.cu:9\n\n"];
    assert_in_order(&report(&core), &frames);
}

#[test]
fn a_core_with_more_sections_than_an_elf_header_can_count() {
    let scratch = Scratch::new();
    let listing = inspect(&[&optimised(&scratch, &["--blocks", "500"])]);
    let groups = items(&listing["cuda_core"]["groups"]).iter();
    // Four have exited, and one is the faulting thread.
    assert_eq!(groups.map(|group| group["threads"].as_u64().unwrap()).sum::<u64>(), 500 * 64 - 5);
    assert_eq!(listing["cuda_core"]["devices"][0]["gpu"], "sm_80");
}

#[test]
fn a_core_that_lacks_something_says_so() {
    const LOCAL: u32 = 3;
    const CUBIN: u32 = 7;
    const WARPS: u32 = 14;
    const LANES: u32 = 15;
    let scratch = Scratch::new();
    let whole = fs::read(sample(&scratch)).unwrap();
    let run = |bytes: &[u8]| jitscope().arg("inspect").arg(scratch.write("changed", bytes)).run();
    let zeroed = |places: Vec<usize>| {
        let mut bytes = whole.clone();
        places.into_iter().for_each(|at| bytes[at..at + 4].fill(0));
        run(&bytes)
    };
    let of = |kind| sections(&whole, kind);

    for length in [64, whole.len() / 2, whole.len() - 1] {
        assert!(run(&whole[..length]).status(125).stderr.contains("the CUDA core is cut short"));
    }
    let no_memory = zeroed(of(LOCAL).iter().map(|(header, _)| header + 4).collect()).success();
    assert_in_order(&no_memory.stdout, &["slot=<not in the core>", "kernel.cu:16"]);
    let no_warp = zeroed(vec![of(LANES)[0].0 + 4]).status(2).text();
    assert_in_order(
        &no_warp,
        &["only a part", "doubled = 402", "95 at", "warning: ", "lacks some of its lanes"],
    );
    let no_code = zeroed(vec![of(CUBIN)[0].1]).status(2).text();
    assert_in_order(&no_code, &["only a part", "thread (37,0,0)", "in ??", "warning: "]);
    // The exception of lane 5, and whether its warp has an error.
    let no_fault = zeroed(vec![of(LANES)[3].1 + 5 * 48 + 32, of(WARPS)[1].1 + 40 + 24]).success();
    assert_in_order(&no_fault.stdout, &["no thread has an exception", "128 at"]);
}

#[test]
fn no_damage_makes_the_reader_panic() {
    let scratch = Scratch::new();
    let whole = fs::read(optimised(&scratch, &["--blocks", "1"])).unwrap();
    let cubin = sections(&whole, 7)[0].1;
    let place = prop_oneof![0..whole.len(), cubin..sections(&whole, 12)[0].1];
    let changes =
        prop::collection::vec((place, prop_oneof![any::<u8>(), Just(0), Just(0xff)]), 1..40);
    let config =
        Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&changes, |changes| {
        let mut bytes = whole.clone();
        changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        jitscope_inspect::fuzzing::cuda_core(&bytes);
        Ok(())
    });
    outcome.unwrap();
}
