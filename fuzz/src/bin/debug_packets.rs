//! What a client can send the debug server: frames, packets and the bytecode in them.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_debug_server::fuzzing::packets(bytes);
});
