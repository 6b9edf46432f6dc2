//! CUDA cores that a real driver wrote. The expected values are what cuda-gdb 13.2 shows.

use std::path::PathBuf;

use jitscope_tests::{Run, Scratch, assert_in_order, jitscope, tool};

use crate::cuda_core::report;
use crate::cuda_core_served::{in_gdb, in_lldb};
use crate::subjects::source;
use crate::{inspect, items};

fn recorded(scratch: &Scratch, name: &str) -> PathBuf {
    let packed = scratch.path(&format!("{name}.core.gz"));
    std::fs::copy(source(&format!("cuda_core/recorded/{name}.core.gz")), &packed).unwrap();
    tool("gzip").arg("-d").arg(&packed).run().success();
    packed.with_extension("")
}

/// With `-rdc`, cuda-gdb shows zeros for the weights. The source says what they are.
#[test]
fn a_bad_address_is_blamed_on_the_whole_warp() {
    let scratch = Scratch::new();
    for name in ["gather", "gather-rdc"] {
        assert_in_order(
            &report(&recorded(&scratch, name)),
            &[
                "device 0: NVIDIA H100 80GB HBM3 (sm_90)\n\nWarp Illegal Address at 0x",
                "SM 124, warp 0, lane 0, the first of 32 lanes that the GPU blames alike\n",
                "value=100) at ",
                "faults.cu:10\n        doubled = 200\n#1 ",
                "weights={halves = {1.5, -5.9604645e-8, 65504, inf}, brain = -2.5}) at ",
                "faults.cu:17\n        places = {0, 0}\n        tile = {100, 101, ",
            ],
        );
    }
}

#[test]
fn kernels_that_were_never_loaded_have_no_address() {
    let scratch = Scratch::new();
    for name in ["gather", "gather-lineinfo"] {
        let core = recorded(&scratch, name);
        let listing = inspect(&[&core]);
        let functions = items(&listing["images"][0]["functions"]).iter();
        let (unloaded, loaded): (Vec<_>, Vec<_>) =
            functions.partition(|function| function["address"].is_null());
        assert_eq!(loaded.len(), 2, "{loaded:?}");
        assert!(unloaded.iter().any(|function| function["name"] == "traps(int)"), "{unloaded:?}");
        jitscope().arg("inspect").arg(&core).args(["--lookup", "0x140"]).run().status(1);

        let text = in_gdb(&core, &["bt"]);
        assert_in_order(&text, &["#0 ", "gather", "faults.cu:17"]);
        assert!(!text.contains("only a part"), "{text}");
    }
}

#[test]
fn debuggers_find_the_lane_with_the_wild_pointer() {
    let scratch = Scratch::new();
    for name in ["gather", "gather-rdc"] {
        let core = recorded(&scratch, name);
        let text = in_gdb(&core, &["thread 6", "up", "print places"]);
        assert_in_order(&text, &["value=105) at faults.cu:10", "= {5, 268435456}"]);
        let text = in_lldb(&core, &["thread select 6", "up", "print places[1]"]);
        assert_in_order(&text, &["value=105) at faults.cu:10", "(int) 268435456"]);
    }
}

#[test]
fn a_trap_has_a_thread_though_it_raises_no_exception() {
    let scratch = Scratch::new();
    let core = recorded(&scratch, "traps");
    let headline = "Trap\nin traps(int)<<<(1,1,1),(32,1,1)>>>, block (0,0,0) thread (7,0,0)\n";
    assert_in_order(&report(&core), &[headline, "in __trap\n#1 ", "(chosen=7)", "faults.cu:21"]);
    assert_in_order(&in_gdb(&core, &["bt"]), &["#1 ", "(chosen=7) at faults.cu:21", headline]);
    assert_in_order(
        &in_lldb(&core, &["bt"]),
        &["stop reason = Trap", "(chosen=7) at faults.cu:21"],
    );
}

/// cuda-gdb no longer has the exception's name.
#[test]
fn a_stack_overflow_is_named() {
    let scratch = Scratch::new();
    assert_in_order(
        &report(&recorded(&scratch, "overflows")),
        &["Lane User Stack Overflow\n", "faults.cu:25\n#1 ", "(depth=99937)", "in overflows("],
    );
}
