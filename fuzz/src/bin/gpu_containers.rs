//! Offload bundles, fatbins and the ELF images in them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::containers(bytes);
});
