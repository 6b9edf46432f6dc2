//! libgcc's registry of unwind rules, and the rules.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::registered_frames(bytes);
});
