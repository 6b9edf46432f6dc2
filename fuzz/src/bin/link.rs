//! Any bytes as an input of the linker. Seed it with object files and archives.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = jitscope_controller::fuzzing::link(bytes) {
        assert!(!error.to_string().is_empty());
    }
});
