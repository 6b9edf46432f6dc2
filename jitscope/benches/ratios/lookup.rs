//! The signal-safe lookup, against `symbolize`, which locks and allocates.

use std::hint::black_box;

use jitscope_jit_runtime::{
    AutoRegister, Function, enable_lookup, flush, lookup, register, symbolize,
};

use crate::{compare, time_each};

const FUNCTIONS: u32 = 100_000;
const SIZE: u32 = 64;

/// Nothing runs the code, so the addresses are made up.
fn address(function: u32) -> u64 {
    0x10_0000_0000 + u64::from(function * SIZE)
}

/// Lookup cannot be turned off again and slows registration, so this scenario comes last.
pub(crate) fn run() {
    enable_lookup();
    let mut registrations = Vec::new();
    let time = time_each(FUNCTIONS, |index| {
        let mut function =
            Function::new(format!("function_{index}"), address(index), SIZE as usize);
        function.file("demo.calc").line(0, index + 1).line(16, index + 2).line(48, index + 3);
        registrations
            .push(register(function.to_debug_object().unwrap(), AutoRegister::On).unwrap());
    });
    println!("  registering with lookup on: {time:.2?}");

    // The stride meets each function once, far from the one before, so that caches help little.
    let scattered = |step: u32| address(step * 38_197 % FUNCTIONS) + u64::from(step % SIZE);
    let ours = |step| assert!(lookup(scattered(step), |frame| _ = black_box(frame)));
    let locking = |step| assert!(!symbolize(scattered(step)).is_empty());
    compare(
        "a lookup among 100,000 functions",
        11,
        || time_each(FUNCTIONS, ours),
        ("symbolize", || time_each(FUNCTIONS, locking)),
    );
    registrations.into_iter().for_each(|it| it.unregister(AutoRegister::Off, || ()));
    flush();
}
