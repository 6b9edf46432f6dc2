//! The records in the buffers of perf_event_open.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitscope_profiler::fuzz(bytes));
