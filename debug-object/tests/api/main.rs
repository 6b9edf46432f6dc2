//! The crate through its public interface, with gimli and `object` as independent readers.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod aarch64;
mod described;
mod elf;
mod encoding;
mod linked;
mod machine;
mod optimised;

use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::{DebugObject, Elf};
use object::{Object, ObjectSection};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The function `fN`: 16 bytes at `0x1000 + 32 * N`, from line `N + 1` of `fN.toy`.
fn numbered(number: u32) -> DebugObject {
    let mut function = Function::new(format!("f{number}"), 0x1000 + 32 * u64::from(number), 16);
    function.file(format!("f{number}.toy")).line(0, number + 1).unwind(Unwind::FramePointer);
    function.to_debug_object().unwrap()
}

fn section<'a>(elf: &'a Elf, name: &str) -> &'a [u8] {
    let file = object::File::parse(elf.bytes()).unwrap();
    file.section_by_name(name).map_or(&[], |section| section.data().unwrap())
}
