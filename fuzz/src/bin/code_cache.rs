//! A JVM's code cache, and the tables that describe it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::code_cache(bytes);
});
