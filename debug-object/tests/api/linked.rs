use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, UnwindContext,
    UnwindSection,
};
use jitscope_debug_object::linked::{Binding, Builder, DwarfSection, Reference, SymbolKind};
use jitscope_debug_object::{Address, DebugObject, Error, RegionKind};
use object::{Object, ObjectSection};

use crate::section;

fn with_code(start: u64) -> Builder {
    let mut builder = Builder::new();
    builder.region(RegionKind::Code, Address(start)..Address(start + 0x100));
    builder
}

#[test]
fn merging_moves_each_reference_with_its_target() {
    let object = |start, strings: &[u8]| {
        let mut builder = with_code(start);
        let references = vec![
            Reference { offset: 0, width: 4, target: DwarfSection::Str },
            Reference { offset: 4, width: 8, target: DwarfSection::Info },
        ];
        builder.dwarf(DwarfSection::Info, vec![1, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 7], references);
        builder.dwarf(DwarfSection::Str, strings.to_vec(), Vec::new());
        builder.finish().unwrap()
    };
    let merged = DebugObject::merge(&[object(0x1000, b"abc\0"), object(0x2000, b"de\0")]).unwrap();
    let elf = merged.to_elf();
    assert_eq!(section(&elf, ".debug_str"), b"abc\0de\0");
    assert_eq!(section(&elf, ".debug_info")[13..], [5, 0, 0, 0, 17, 0, 0, 0, 0, 0, 0, 0, 7]);
}

#[test]
fn mistakes_are_named() {
    let error = |change: fn(&mut Builder) -> &mut Builder| {
        let mut builder = with_code(0x1000);
        change(&mut builder);
        builder.finish().unwrap_err().to_string()
    };
    fn symbol<'a>(builder: &'a mut Builder, name: &[u8], address: u64) -> &'a mut Builder {
        builder.symbol(name, Address(address), 0, SymbolKind::Data, Binding::Local)
    }
    fn line(builder: &mut Builder, offset: u32, width: u8) -> &mut Builder {
        let reference = Reference { offset, width, target: DwarfSection::Str };
        builder.dwarf(DwarfSection::Line, vec![0; 8], vec![reference])
    }
    let cases = [
        (error(|b| b.region(RegionKind::Data, Address(9)..Address(9))), "0x9..0x9 is empty"),
        (error(|b| b.region(RegionKind::Data, Address(0)..Address(9))), "starts at zero"),
        (error(|b| b.region(RegionKind::Data, Address(9)..Address(0x1001))), "overlaps 0x9.."),
        (error(|b| symbol(b, b"far", 0x1101)), "symbol `far` at 0x1101"),
        (error(|b| symbol(b, b"a\0b", 0x1000)), "has a zero byte"),
        (error(|b| line(b, 5, 4)), ".debug_line+0x5"),
        (error(|b| line(b, 0, 2)), "4 or 8 bytes wide"),
        (error(|b| line(line(b, 0, 4), 0, 4)), ".debug_line was given twice"),
        (error(|b| b.eh_frame(Address(0x5000), &[9, 0, 0, 0, 0])), "unwind rules"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "{message}");
    }
    let twice = with_code(0x1000).finish().unwrap();
    assert!(matches!(DebugObject::merge(&[&twice, &twice]), Err(Error::Overlap(..))));
}

/// Every row of every FDE, as text.
fn rules<'a>(
    section: &impl UnwindSection<EndianSlice<'a, LittleEndian>>,
    bases: &BaseAddresses,
) -> Vec<String> {
    let (mut rules, mut context) = (Vec::new(), UnwindContext::new());
    let mut entries = section.entries(bases);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = fde.parse(UnwindSection::cie_from_offset).unwrap();
        let mut rows = fde.rows(section, bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            let cfa = match row.cfa() {
                gimli::CfaRule::Expression(code) => format!("{:?}", code.get(section)),
                other => format!("{other:?}"),
            };
            let registers: Vec<_> = row.registers().collect();
            rules.push(format!(
                "{:#x} {:#x} {cfa} {registers:?}",
                row.start_address(),
                row.end_address()
            ));
        }
    }
    rules
}

#[test]
fn this_programs_eh_frame_gives_the_same_rules_as_debug_frame() {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let program = object::File::parse(&*program).unwrap();
    let original = program.section_by_name(".eh_frame").unwrap();
    let (address, bytes) = (original.address(), original.data().unwrap());
    let convert = |end| {
        let mut builder = Builder::new();
        builder.region(RegionKind::Code, Address(1)..Address(end));
        builder.eh_frame(Address(address), bytes);
        builder.finish().unwrap().to_elf()
    };

    let bases = BaseAddresses::default().set_eh_frame(address);
    let expected = rules(&EhFrame::new(bytes, LittleEndian), &bases);
    let elf = convert(u64::MAX);
    let converted = DebugFrame::new(section(&elf, ".debug_frame"), LittleEndian);
    assert!(expected.len() > 1000 && rules(&converted, &bases) == expected);
    assert_eq!(section(&convert(2), ".debug_frame"), b"", "rules for other code are left out");
}
