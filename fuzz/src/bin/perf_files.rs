//! Perf maps and jitdump files, which any engine may write.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::perf_files(bytes);
});
