use jitscope_debug_object::linked::{Binding, Builder, DwarfSection, Reference, SymbolKind};
use jitscope_debug_object::{Address, DebugObject, Elf, Error, RegionKind, Symbolizer};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::{numbered, seeded};

#[rustfmt::skip]
const GOLDEN: &[u8] = &[
    b'J', b'S', b'D', b'O', 1,
    2, 0, 0, 0,
    0, 0, 0x10, 0, 0, 0, 0, 0, 0, 0, 0x20, 0, 0, 0, 0, 0, 0,
    2, 0, 0x30, 0, 0, 0, 0, 0, 0, 0, 0x40, 0, 0, 0, 0, 0, 0,
    5,
    0, 4, 0, 0, 0, b'f', 0, b'v', 0, 0, 0, 0, 0,
    1, 24, 0, 0, 0, 2, 0, 0, 0, 0x01, 0, 0, 0, 8, 0x30, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    2, 24, 0, 0, 0, 0, 0, 0, 0, 0x12, 0, 0, 0, 0, 0x10, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
    3, 12, 0, 0, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 3, 4, 0, 0, 0, 0x83,
    6, 3, 0, 0, 0, b'a', b'b', 0, 0, 0, 0, 0,
];

#[test]
fn version_1_is_pinned() {
    let reference = |offset, width| Reference { offset, width, target: DwarfSection::Str };
    let info = vec![1, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0];
    let mut builder = Builder::new();
    builder
        .region(RegionKind::Data, Address(0x3000)..Address(0x4000))
        .region(RegionKind::Code, Address(0x1000)..Address(0x2000))
        .symbol(b"f", Address(0x1000), 9, SymbolKind::Function, Binding::Global)
        .symbol(b"v", Address(0x3008), 4, SymbolKind::Data, Binding::Local)
        .dwarf(DwarfSection::Str, b"ab\0".to_vec(), Vec::new())
        .dwarf(DwarfSection::Info, info, vec![reference(0, 4), reference(4, 8)]);
    let object = builder.finish().unwrap();
    assert_eq!(object.to_bytes(), GOLDEN);
    assert_eq!(DebugObject::from_bytes(GOLDEN), Ok(object));
}

#[test]
fn sections_keep_their_numbers() {
    let names = DwarfSection::ALL.iter().map(|section| &section.name()[".debug_".len()..]);
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "info types abbrev str line line_str str_offsets addr ranges rnglists loc loclists \
         aranges frame macro macinfo gnu_pubnames gnu_pubtypes"
    );
    assert_eq!(DwarfSection::from_stored_name(b".debug_loclists"), Some(DwarfSection::LocLists));
    assert_eq!(DwarfSection::from_stored_name(b".debug_names"), None);
}

#[test]
fn short_long_and_newer_input_is_refused() {
    for length in 0..GOLDEN.len() {
        let cut_short = Error::InvalidEncoding("it is cut short");
        assert_eq!(DebugObject::from_bytes(&GOLDEN[..length]), Err(cut_short));
    }
    let too_long = DebugObject::from_bytes([GOLDEN, &[0]].concat());
    assert_eq!(too_long, Err(Error::InvalidEncoding("bytes follow its end")));
    assert_eq!(DebugObject::from_bytes(b"JSDO\x02"), Err(Error::UnknownVersion(2)));
}

fn damage(mut bytes: Vec<u8>, changes: Vec<(Index, u8)>) -> Vec<u8> {
    for (index, byte) in changes {
        *index.get_mut(&mut bytes) = byte;
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_object_is_refused_or_harmless(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        let bytes = DebugObject::merge(&[numbered(0), numbered(1)]).unwrap().to_bytes();
        if let Ok(object) = DebugObject::from_bytes(damage(bytes, changes))
            && let Ok(elf) = Elf::pack(&mut [numbered(900), object], |_| true)
        {
            let functions = Symbolizer::new(&elf).functions();
            prop_assert!(functions.iter().any(|function| function.name == "f900"));
            Symbolizer::new(&elf).frames(Address(0x1000));
        }
    }

    #[test]
    fn a_damaged_image_is_refused_or_harmless(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        if let Ok(elf) = Elf::parse(damage(numbered(0).to_elf().bytes().to_vec(), changes)) {
            let symbolizer = Symbolizer::new(&elf);
            symbolizer.frames(Address(0x1000));
            for function in symbolizer.functions() {
                let lines = symbolizer.lines(function.range.clone());
                prop_assert!(lines.iter().all(|row| function.range.contains(&row.address)));
            }
        }
    }
}
