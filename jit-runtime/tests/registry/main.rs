//! The registry against a model of a debugger, which sees every rendezvous.
//!
//! The addresses are made up, since nothing here runs the code.

#![allow(unsafe_code, reason = "the tests read the list and ask the unwinder, as a debugger does")]
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod cost;
mod debugger;
mod model;
mod rules;
mod unwinding;

use jitscope_jit_runtime::{AutoRegister, Function, Registration, Unwind, register_function};
use proptest::test_runner::{Config, RngSeed};

const BASE: u64 = 0x10_0000_0000;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn address(slot: usize) -> u64 {
    BASE + 32 * slot as u64
}

/// The function `fN` in slot N, from line `N + 1`.
fn function(slot: usize) -> Function {
    let mut function = Function::new(format!("f{slot}"), address(slot), 24);
    function.file("toy").line(0, slot as u32 + 1).unwind(Unwind::Leaf);
    function
}

fn add(slot: usize, when: AutoRegister) -> Registration {
    // SAFETY: no code lies at these addresses, so nothing unwinds through them.
    unsafe { register_function(&function(slot), when) }.unwrap()
}
