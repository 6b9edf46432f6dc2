//! What a debugger's script says of its breakpoints, and the images that they are held against.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    jitscope_debug_server::fuzzing::script(bytes);
});
