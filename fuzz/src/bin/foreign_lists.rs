//! The lists of JIT engines and of ROCm's runtime, in memory that can hold anything.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::lists(bytes);
});
