//! An ELF image that another engine registers, through adoption, merging and lookup.

#![no_main]

use jitscope_debug_object::{DebugObject, Symbolizer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let symbolizer = Symbolizer::from_bytes(bytes);
    for function in symbolizer.functions() {
        symbolizer.frames(function.range.start);
        symbolizer.tail_calls(function.range.start);
        symbolizer.callee(function.range.end);
        symbolizer.function_named(&function.name);
    }
    let Ok(object) = DebugObject::adopt(bytes) else { return };
    let decoded = DebugObject::from_bytes(object.to_bytes()).expect("what we encode decodes");
    Symbolizer::new(&decoded.to_elf()).functions();
});
