//! A row of the table in which the debug server finds out who has connected.

#![no_main]

libfuzzer_sys::fuzz_target!(|row: &str| {
    jitscope_debug_server::fuzzing::socket_row(row);
});
