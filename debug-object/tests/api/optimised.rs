#![allow(clippy::single_range_in_vec_init, reason = "a scope is a list of ranges")]

use gimli::{BaseAddresses, CfaRule, DebugFrame, EhFrame, LittleEndian, RegisterRule};
use gimli::{UnwindContext, UnwindSection};
use jitscope_debug_object::described::{
    Function, Location, Register, Type, TypeId, Unwind, UnwindRules,
};
use jitscope_debug_object::{Address, DebugObject, Machine, Symbolizer};
use proptest::prelude::*;

use crate::{section, seeded};

const HOT: u64 = 0x9000;
const COLD: u64 = 0x2000;

/// 100 bytes in two parts, of which the second lies lower.
fn split() -> Function {
    let mut function = Function::new("f", HOT, 60);
    function.machine(Machine::X86_64).part(COLD, 40).file("f.toy");
    function
}

fn address(offset: usize) -> u64 {
    if offset < 60 { HOT + offset as u64 } else { COLD + offset as u64 - 60 }
}

#[test]
fn inlined_calls_nest_across_parts() {
    let mut function = split();
    function.line(0, 1).line_and_column(50, 31, 4).line(70, 2);
    function.begin_inlined("outer", [55..70, 50..56], 5, 6).begin_scope([50..70]);
    function
        .begin_inlined("gone", [52..52], 9, 0)
        .local("v", Type::I8, Location::Nowhere)
        .end_scope();
    function.begin_inlined("inner", [58..62], 20, 0).end_scope().end_scope().end_scope();
    let object = function.to_debug_object().unwrap();
    let symbolizer = Symbolizer::new(&object.to_elf());
    let frames = |offset| {
        let frames = symbolizer.frames(Address(address(offset))).into_iter();
        frames.map(|it| format!("{it}:{}", it.column.unwrap_or(0))).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(frames(49), "f at f.toy:1:0");
    assert_eq!(frames(52), "outer at f.toy:31:4, f at f.toy:5:6");
    assert_eq!(frames(61), "inner at f.toy:31:4, outer at f.toy:20:0, f at f.toy:5:6");
    assert_eq!(frames(99), "f at f.toy:2:0");
    let names: Vec<_> = symbolizer.functions().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["f.cold", "f"]);
    // The scan checks every reference, and finds the same fields as the writer recorded.
    let adopted = DebugObject::adopt(object.to_elf().bytes()).unwrap();
    let mut ahead = Function::new("g", 0x100_u64, 8);
    let ahead =
        ahead.machine(Machine::X86_64).begin_scope([0..4]).end_scope().to_debug_object().unwrap();
    let [written, scanned] =
        [object, adopted].map(|it| DebugObject::merge(&[&ahead, &it]).unwrap().to_elf());
    assert_eq!(section(&written, ".debug_info"), section(&scanned, ".debug_info"));
}

#[test]
fn rules_hold_from_their_offsets_in_every_part() {
    let (rsp, rbx) = (Register::RSP, Register::RBX);
    let mut rules = UnwindRules::new();
    rules.frame(1, rsp, 16).saved(1, rbx, -16).remember(50).frame(50, rsp, 8).restored(50, rbx);
    rules.moved(80, rbx, Register::R12).recall(55);
    let mut function = split();
    function.unwind(Unwind::Rules(rules));
    let (elf, eh_frame) =
        (function.to_debug_object().unwrap().to_elf(), function.to_eh_frame().unwrap());
    let for_debuggers = DebugFrame::new(section(&elf, ".debug_frame"), LittleEndian);
    let for_unwinders = EhFrame::new(&eh_frame, LittleEndian);
    let (saved, moved) = (RegisterRule::Offset(-16), RegisterRule::Register(gimli::Register(12)));
    let cases = [
        (0, 8, None),
        (49, 16, Some(saved.clone())),
        (50, 8, Some(RegisterRule::SameValue)),
        (60, 16, Some(saved.clone())),
        (79, 16, Some(saved)),
        (80, 16, Some(moved)),
    ];
    for (offset, distance, rule) in cases {
        let (bases, at) = (BaseAddresses::default(), address(offset));
        let [mut first, mut second] = [(); 2].map(|()| UnwindContext::new());
        let rows = [
            for_debuggers.unwind_info_for_address(
                &bases,
                &mut first,
                at,
                DebugFrame::cie_from_offset,
            ),
            for_unwinders.unwind_info_for_address(
                &bases,
                &mut second,
                at,
                EhFrame::cie_from_offset,
            ),
        ];
        for row in rows.map(Result::unwrap) {
            let frame =
                CfaRule::RegisterAndOffset { register: gimli::Register(7), offset: distance };
            assert_eq!(
                (row.cfa(), row.register(gimli::Register(3))),
                (&frame, rule.clone()),
                "{offset}"
            );
        }
    }
}

#[test]
fn mistakes_are_named() {
    fn rules(f: &mut Function, step: fn(&mut UnwindRules) -> &mut UnwindRules) -> &mut Function {
        f.unwind(Unwind::Rules(step(&mut UnwindRules::new()).clone()))
    }
    fn in_struct(
        f: &mut Function,
        field: fn(&mut Function, TypeId) -> (TypeId, usize),
    ) -> &mut Function {
        let owner = f.structure("s", 8);
        let (of, offset) = field(f, owner);
        f.field(owner, "x", of, offset)
    }
    const GONE: Location = Location::Nowhere;
    type Mistake = fn(&mut Function) -> &mut Function;
    let cases: &[(Mistake, &str)] = &[
        (|f| f.part(COLD + 39, 4), "overlaps"),
        (|f| f.part(0x100_u64, 0), "is empty"),
        (|f| f.line(100, 1), "outside the function's 100 bytes"),
        (|f| f.during(0..1, GONE), "must follow its variable"),
        (
            |f| f.local("v", Type::I8, GONE).during(90..101, GONE),
            "`v` has a place up to offset 101",
        ),
        (|f| f.begin_scope([std::ops::Range { start: 2, end: 1 }]), "2..1 end before they start"),
        (|f| f.begin_scope([0..1]), "never ends"),
        (|f| f.end_scope(), "never began"),
        (|f| f.begin_scope([0..101]).end_scope(), "0..101, which the scope or function around it"),
        (|f| f.begin_scope([0..4, 6..9]).begin_inlined("g", [3..7], 1, 0), "call of `g` covers"),
        (|f| f.begin_scope([0..4]).end_scope().begin_scope([3..5]), "a scope beside it"),
        (|f| f.returns_type(split().structure("s", 1)), "another function"),
        (|f| f.field(Type::I8.into(), "x", Type::I8, 0), "neither a struct nor a union"),
        (
            |f| in_struct(f, |_, _| (Type::I32.into(), 5)),
            "`x` has 4 bytes at 5, and `s` has only 8",
        ),
        (|f| in_struct(f, |f, owner| (f.alias("t", owner), 0)), "holds itself"),
        (|f| in_struct(f, |f, _| (f.array(Type::I64, usize::MAX), 0)), "larger than memory"),
        (|f| in_struct(f, |f, _| (f.enumeration("e", Type::F32, [("A", 0)]), 0)), "an integer"),
        (|f| in_struct(f, |f, _| (f.enumeration("e", Type::I8, [("A", 128)]), 0)), "`A` is 128"),
        (|f| in_struct(f, |f, _| (f.enumeration("e", Type::U8, [("A", -1)]), 0)), "`A` is -1"),
        (|f| f.unwind(Unwind::Instructions(Vec::new())), "cannot be split over parts"),
        (|f| rules(f, |it| it.recall(3)), "at offset 3, nothing is remembered"),
        (|f| rules(f, |it| it.saved(3, Register::RBX, -12)), "not a multiple of 8"),
        (|f| rules(f, |it| it.remember(101)), "outside the function"),
        (|f| rules(f.machine(Machine::Aarch64), |it| it.remember(2)), "no instruction starts"),
        (|f| rules(f.machine(Machine::X86_64), |it| it.signing(4)), "x86-64 does not sign"),
        (|f| f.machine(Machine::Other), "cannot describe code for"),
    ];
    for (mistake, expected) in cases {
        let message = mistake(&mut split()).to_debug_object().expect_err(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_variable_is_wherever_it_was_last_said_to_be(
        moves in prop::collection::vec((0..=100_usize, 0..=100_usize, 0..4_i64), 1..8),
    ) {
        let mut function = split();
        function.local("v", Type::I64, Location::Constant(9)).during(0..1, Location::Constant(9));
        let mut expected = [Some(9); 100];
        for (from, to, value) in moves {
            let (offsets, value) = (from.min(to)..from.max(to), (value > 0).then_some(value));
            function.during(offsets.clone(), value.map_or(Location::Nowhere, Location::Constant));
            expected[offsets].fill(value);
        }
        let elf = function.to_debug_object().unwrap().to_elf();
        let lists = gimli::LocationLists::new(
            gimli::DebugLoc::new(section(&elf, ".debug_loc"), LittleEndian),
            gimli::DebugLocLists::new(&[], LittleEndian),
        );
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let list = lists.raw_locations(gimli::LocationListsOffset(0), encoding).unwrap();
        let mut found = [None; 100];
        for entry in list {
            let gimli::RawLocListEntry::AddressOrOffsetPair { begin, end, data } = entry.unwrap() else { panic!() };
            for offset in (0..100).filter(|&offset| (begin..end).contains(&address(offset))) {
                prop_assert_eq!(found[offset].replace(i64::from(data.0[1])), None);
            }
        }
        prop_assert_eq!(found, expected);
    }
}
