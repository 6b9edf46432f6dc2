//! Registering a described function, against the least that an engine could do by itself: write an
//! ELF file with one symbol, and put it on a list.

use std::collections::LinkedList;
use std::hint::black_box;

use jitscope_jit_runtime::{AutoRegister, Function, Unwind, register_function};
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SymbolFlags, SymbolKind, SymbolScope};

use crate::{compare, time_each};

/// Enough to pay for every tier of compaction.
const FUNCTIONS: u32 = 10_000;

/// `lea rax, [rdi + rsi]; ret`, and padding.
const CODE: [u8; 16] = *b"\x48\x8d\x04\x37\xc3\0\0\0\0\0\0\0\0\0\0\0";

pub(crate) fn run() {
    race("a name", |_| {});
    race("a name, lines and unwind rules", |function| {
        function.file("demo.calc").line(0, 1).line(4, 2).unwind(Unwind::Leaf);
    });
}

fn race(what: &str, describe: fn(&mut Function)) {
    let code = vec![CODE; FUNCTIONS as usize];
    let register = || {
        let mut registrations = Vec::with_capacity(code.len());
        let time = time_each(FUNCTIONS, |index| {
            let start = code[index as usize].as_ptr();
            let mut function = Function::new(format!("function_{index}"), start, CODE.len());
            describe(&mut function);
            // SAFETY: the code is a leaf, and never runs.
            registrations.push(unsafe { register_function(&function, AutoRegister::On) }.unwrap());
        });
        registrations.into_iter().for_each(|it| it.unregister(AutoRegister::Off, || ()));
        jitscope_jit_runtime::flush();
        time
    };
    let write = || {
        let mut list = LinkedList::new();
        time_each(FUNCTIONS, |index| black_box(&mut list).push_front(elf(index)))
    };
    compare(
        &format!("registering {what}"),
        21,
        register,
        ("a one-symbol ELF from `object`", write),
    );
}

fn elf(index: u32) -> Vec<u8> {
    let mut file = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    let text = file.section_id(StandardSection::Text);
    let value = file.append_section_data(text, &CODE, 16);
    file.add_symbol(Symbol {
        name: format!("function_{index}").into(),
        value,
        size: CODE.len() as u64,
        kind: SymbolKind::Text,
        scope: SymbolScope::Linkage,
        weak: false,
        section: SymbolSection::Section(text),
        flags: SymbolFlags::None,
    });
    file.write().unwrap()
}
