//! The debug object that arrives in a commit, through everything that the registry does with it.

#![no_main]

use jitscope_debug_object::described::Function;
use jitscope_debug_object::{DebugObject, Elf, Symbolizer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(object) = DebugObject::from_bytes(bytes) else { return };
    let mut neighbour = Function::new("neighbour", 0x10_u64, 4);
    let neighbour =
        neighbour.file("neighbour.c").line(0, 1).to_debug_object().expect("it is valid");
    let mut objects = [neighbour, object];
    let Ok(elf) = Elf::pack(&mut objects, |_| true) else { return };
    elf.stand_in(|_| false);
    DebugObject::from_bytes(objects[1].to_bytes()).expect("what was accepted once still is");

    let symbolizer = Symbolizer::new(&elf);
    for function in symbolizer.functions() {
        symbolizer.frames(function.range.start);
        symbolizer.lines(function.range);
    }
});
