//! CUDA core files. Seed the corpus with one from tests/fixtures/inspect/cuda_core.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_inspect::fuzzing::cuda_core(bytes);
});
