use std::collections::BTreeMap;

use jitscope_debug_object::described::{Function, Location, Register, Type, Unwind};
use jitscope_debug_object::{Address, Symbolizer};
use proptest::prelude::*;

use crate::{section, seeded};

const START: u64 = 0x7000_0000_0000;

fn function(size: usize) -> Function {
    Function::new("f", START, size)
}

#[test]
fn a_name_and_a_range_are_enough() {
    let elf = function(4).to_debug_object().unwrap().to_elf();
    let found = |offset| Symbolizer::new(&elf).frames(Address(START + offset));
    assert_eq!(found(3)[0].to_string(), "f");
    assert_eq!(found(4), []);
    assert_eq!(section(&elf, ".debug_info"), b"");
}

#[test]
fn a_whole_section_gives_debuggers_the_same_rules() {
    let mut simple = function(64);
    simple.unwind(Unwind::FramePointer);
    let mut whole = function(64);
    whole.unwind(Unwind::EhFrame(simple.to_eh_frame().unwrap()));
    let rules = |function: &Function| {
        let elf = function.to_debug_object().unwrap().to_elf();
        // Leave out the lengths and the padding, which differ.
        let words = section(&elf, ".debug_frame").split(|&byte| byte == 0);
        words.filter(|word| word.len() > 1).map(<[u8]>::to_vec).collect::<Vec<_>>()
    };
    assert_eq!(rules(&whole), rules(&simple));
}

#[test]
fn mistakes_are_named() {
    let elsewhere = Function::new("g", 0x1000_u64, 4).unwind(Unwind::Leaf).to_eh_frame().unwrap();
    let in_rax = Location::Register(Register::RAX);
    let cases = [
        (function(0), "is empty"),
        (Function::new("f", u64::MAX, 2), "is empty"),
        (Function::new("f", std::ptr::null::<u8>(), 2), "starts at zero"),
        (Function::new("", START, 2), "the name \"\" is empty"),
        (function(4).local("a\0", Type::I8, in_rax).clone(), "has a zero byte"),
        (function(4).line(0, 7).clone(), "line 7 has no file"),
        (function(4).file("a").line(4, 7).clone(), "offset 4, outside the function's 4 bytes"),
        (function(4).unwind(Unwind::Instructions(vec![0x3f])).clone(), "unwind rules"),
        (function(4).unwind(Unwind::EhFrame(Vec::new())).clone(), "there is no FDE"),
        (function(4).unwind(Unwind::EhFrame(elsewhere)).clone(), "they are for 0x1000..0x1004"),
    ];
    for (function, expected) in cases {
        let message = function.to_debug_object().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

fn line() -> impl Strategy<Value = u32> {
    prop_oneof![1..12_u32, 1..=u32::MAX]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_address_has_the_line_that_it_was_given(
        rows in prop::collection::vec((0..300_usize, 0..3_u8, line()), 1..30),
    ) {
        let mut function = function(300);
        let mut expected = BTreeMap::new();
        for (offset, file, line) in rows {
            if expected.contains_key(&offset) {
                continue;
            }
            function.file(format!("/src/{file}")).line(offset, line);
            expected.insert(offset, format!("f at /src/{file}:{line}"));
        }
        let symbolizer = Symbolizer::new(&function.to_debug_object().unwrap().to_elf());
        for offset in 0..300 {
            let (_, expected) = expected.range(..=offset).next_back().or(expected.first_key_value()).unwrap();
            prop_assert_eq!(&symbolizer.frames(Address(START + offset as u64))[0].to_string(), expected);
        }
    }
}
