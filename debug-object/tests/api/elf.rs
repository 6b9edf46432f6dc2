use jitscope_debug_object::described::Function;
use jitscope_debug_object::{Address, DebugObject, Elf, Error, Symbolizer, demangle};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use proptest::prelude::*;

use crate::{numbered, seeded};

fn sections(elf: &Elf) -> Vec<(String, u64, u64)> {
    let file = object::File::parse(elf.bytes()).unwrap();
    let placed = file.sections().filter(|section| section.address() != 0);
    placed.map(|it| (it.name().unwrap().to_owned(), it.address(), it.size())).collect()
}

#[test]
fn a_section_spans_a_gap_only_if_it_is_vacant_and_under_a_page() {
    let mut objects = [0, 1, 3, 4, 200].map(numbered);
    let elf = Elf::pack(&mut objects, |gap| !gap.contains(&Address(0x1040))).unwrap();
    let expected = [(".text", 0x1000, 48), (".text.1", 0x1060, 48), (".text.2", 0x2900, 16)];
    assert_eq!(sections(&elf), expected.map(|(name, start, size)| (name.to_owned(), start, size)));

    let file = object::File::parse(elf.bytes()).unwrap();
    let homes = file.symbols().map(|symbol| symbol.section_index().unwrap());
    let homes = homes.map(|index| file.section_by_index(index).unwrap().address());
    assert_eq!(homes.collect::<Vec<_>>(), [0x1000, 0x1000, 0x1060, 0x1060, 0x2900]);
}

#[test]
fn a_stand_in_has_the_same_sections_in_segments_that_start_elsewhere() {
    let elf = Elf::pack(&mut [0, 200].map(numbered), |_| true).unwrap();
    let stand_in = elf.stand_in(|start| start == Address(0xfff));
    assert_eq!(sections(&stand_in), sections(&elf));
    let file = object::File::parse(stand_in.bytes()).unwrap();
    let segments: Vec<_> = file.segments().map(|it| (it.address(), it.size())).collect();
    assert_eq!(segments, [(0xffe, 18), (0x28ff, 17)]);
}

#[test]
fn more_sections_than_elf_can_number_are_refused() {
    let function = |page: u64| Function::new("f", page << 13, 1).to_debug_object().unwrap();
    let mut objects: Vec<_> = (1..=60_001).map(function).collect();
    assert_eq!(Elf::pack(&mut objects, |_| true).unwrap_err(), Error::TooLarge);
    assert_eq!(Elf::pack(&mut objects[1..], |_| true).unwrap().regions().len(), 60_000);
}

#[test]
fn images_that_a_debugger_could_not_use_are_refused() {
    let image = numbered(0).to_elf().bytes().to_vec();
    let error = |offset: usize, bytes: &[u8]| {
        let mut image = image.clone();
        image[offset..][..bytes.len()].copy_from_slice(bytes);
        Elf::parse(image).unwrap_err().to_string()
    };
    let (machine, text_address) = (18, 64 + 3 * 64 + 16);
    assert!(error(machine, &[183]).contains("Aarch64"));
    assert!(error(text_address, &[0, 0]).contains("no code section has an address"));
    assert!(Elf::parse(&image[..image.len() - 1]).is_err());
    assert_eq!(Elf::parse(image).unwrap().regions(), numbered(0).regions());
}

#[test]
fn only_mangled_names_are_demangled() {
    assert_eq!(demangle(b"_ZN3toy3addEii"), "toy::add(int, int)");
    assert_eq!(demangle(b"_ZN3toy3add17h0123456789abcdefE"), "toy::add");
    assert_eq!(demangle(b"f"), "f");
    assert_eq!(demangle(b"_Zebra"), "_Zebra");
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Objects move from file to file, with different neighbours each time.
    #[test]
    fn packing_again_and_again_changes_no_object(
        rounds in prop::collection::vec(Just((0..12).collect::<Vec<u32>>()).prop_shuffle(), 1..5),
        size in 1..12_usize,
    ) {
        let mut objects: Vec<_> = (0..12).map(numbered).collect();
        for numbers in &rounds {
            let numbers = &numbers[..size];
            let mut chosen: Vec<_> = numbers.iter().map(|&n| objects[n as usize].clone()).collect();
            let merged = DebugObject::merge(&chosen).unwrap().to_elf();
            let packed = Elf::pack(&mut chosen, |_| false).unwrap();
            prop_assert_eq!(packed.bytes(), merged.bytes());

            let symbolizer = Symbolizer::new(&packed);
            for (&number, object) in numbers.iter().zip(chosen) {
                let frames = symbolizer.frames(object.regions()[0].range.start);
                prop_assert_eq!(frames[0].to_string(), format!("f{number} at f{number}.toy:{}", number + 1));
                prop_assert_eq!(&object, &numbered(number));
                objects[number as usize] = object;
            }
        }
    }
}
