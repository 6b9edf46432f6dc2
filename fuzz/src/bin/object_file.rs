//! An ELF or Mach-O object file that another linker has loaded.

#![no_main]

use jitscope_debug_object::{Address, DebugObject, Symbolizer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let addresses = [1, 2, 3].map(|number| Address(number << 32));
    let Ok(object) = DebugObject::from_object_file(bytes, &addresses) else { return };
    let decoded = DebugObject::from_bytes(object.to_bytes()).expect("what we encode decodes");
    Symbolizer::new(&decoded.to_elf()).frames(addresses[0]);
});
