//! Adopting the images of real compilers, linkers and engines.

use std::collections::BTreeMap;
use std::fs;

use jitscope_debug_object::{Address, DebugObject, Elf, Symbolizer};
use jitscope_tests::{Run, Scratch, fixture, gdb, python_tool, tool};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, elf, pod};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{dump_entries, entries, in_gdb};

/// `rich.c` as an object file, with its function called `name`.
fn compile(scratch: &Scratch, command: &str, name: &str) -> Vec<u8> {
    let mut words = command.split_whitespace();
    let mut compiler = tool(words.next().unwrap());
    compiler.args(words).args(["-c", "-fPIC", &format!("-DNAME={name}"), "-o", "rich.o"]);
    compiler.arg(fixture("adoption/rich.c")).current_dir(scratch.root()).run().success();
    fs::read(scratch.path("rich.o")).unwrap()
}

/// Gives an object file's sections addresses from `address` on, as LLVM's JITs do.
fn place(mut object: Vec<u8>, mut address: u64) -> Vec<u8> {
    let header = *elf::FileHeader64::<LE>::parse(&*object).unwrap();
    let (table, count) = (header.e_shoff(LE) as usize, header.e_shnum(LE).into());
    let sections: &mut [elf::SectionHeader64<LE>] =
        pod::slice_from_bytes_mut(&mut object[table..], count).unwrap().0;
    for section in sections.iter_mut().filter(|it| it.sh_flags(LE).contains(elf::SHF_ALLOC)) {
        section.sh_addr.set(LE, address);
        address += section.sh_size(LE).next_multiple_of(64);
    }
    object
}

fn dwarf(elf: &Elf) -> BTreeMap<String, Vec<u8>> {
    let file = object::File::parse(elf.bytes()).unwrap();
    let sections = file.sections().filter(|it| it.name().unwrap().starts_with(".debug_"));
    sections.map(|it| (it.name().unwrap().to_owned(), it.data().unwrap().to_vec())).collect()
}

/// Checks that putting `image` after `neighbour` changes exactly the fields that the compiler gave
/// a relocation against a DWARF section. Returns the sections that such fields point into.
fn assert_moves_as_relocated(neighbour: &[u8], image: &[u8], case: &str) -> Vec<String> {
    let objects = [neighbour, image].map(|it| DebugObject::adopt(it).expect(case));
    let [before, mut expected] = objects.each_ref().map(|object| dwarf(&object.to_elf()));
    let merged = dwarf(&DebugObject::merge(&objects).unwrap().to_elf());

    let file = object::File::parse(image).unwrap();
    let name = |index| file.section_by_index(index).unwrap().name().unwrap().replace(".z", ".");
    let (mut starts, mut targets) = (BTreeMap::new(), Vec::new());
    for section in file.sections() {
        let Some(bytes) = expected.get_mut(&name(section.index())) else { continue };
        let start = starts.entry(name(section.index())).or_insert(0);
        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let target = file.symbol_by_index(symbol).unwrap().section_index().map(name);
            if let Some((target, ahead)) = target.and_then(|it| before.get_key_value(&it)) {
                let field = bytes[*start + offset as usize..].first_chunk_mut().unwrap();
                *field = (u32::from_le_bytes(*field) + ahead.len() as u32).to_le_bytes();
                targets.push(format!("{} -> {target}", name(section.index())));
            }
        }
        *start += section.uncompressed_data().unwrap().len();
    }
    // Rules that came from `.eh_frame` had no relocation for their CIE.
    if file.section_by_name(".eh_frame").is_some_and(|section| section.size() > 0) {
        expected.remove(".debug_frame").expect(case);
    }
    for (name, bytes) in expected {
        assert!(merged[&name][before[&name].len()..] == bytes, "{name} of {case}");
    }
    targets
}

#[test]
fn the_scan_finds_exactly_the_fields_that_compilers_relocate() {
    let cases = [
        "gcc -O2 -g3 -gdwarf-2 -gstrict-dwarf",
        "gcc -O2 -gdwarf-2",
        "gcc -O2 -gdwarf-3 -gz=zlib-gnu",
        "gcc -O2 -g3 -gdwarf-4 -fdebug-types-section -fno-asynchronous-unwind-tables",
        "gcc -O2 -g3 -gdwarf-5 -gz -ffunction-sections",
        "gcc -O2 -gdwarf-5 -gdwarf64 -gpubnames",
        "gcc -O2 -gdwarf-4 -gsplit-dwarf",
        "clang-22 -O2 -gdwarf-2",
        "clang-22 -O2 -gdwarf-4 -fdebug-macro -fno-asynchronous-unwind-tables",
        "clang-22 -O2 -gdwarf-5 -gpubnames -fdebug-macro -ffunction-sections -gz=zstd",
        "clang-22 -O2 -gdwarf-5 -gdwarf64 -gembed-source -gdwarf-aranges",
        "clang-22 -O0 -gdwarf-5 -gsplit-dwarf",
        "clang-22 -O1 -gdwarf-5 -xc++ -fdebug-types-section",
        "clang-22 -O2 -gdwarf-5 --target=aarch64-linux-gnu",
    ];
    let (scratch, mut seen) = (Scratch::new(), Vec::new());
    for case in cases {
        let object = compile(&scratch, case, "work");
        let [neighbour, image] = [1 << 40, 2 << 40].map(|at| place(object.clone(), at));
        seen.extend(assert_moves_as_relocated(&neighbour, &image, case));
    }
    let rare = "loc -> info, loclists -> info, macro -> macro, macro -> str, frame -> frame, \
        types -> line, line -> line_str, str_offsets -> str, aranges -> info, info -> macinfo";
    for pair in rare.split(", ") {
        let pair = format!(".debug_{}", pair.replace("-> ", "-> .debug_"));
        assert!(seen.contains(&pair), "no case has {pair}");
    }
}

#[test]
fn a_linked_file_of_several_units_is_adopted() {
    let scratch = Scratch::new();
    for (compiler, name) in [("gcc -O2 -gdwarf-4", "old"), ("clang-22 -O2 -g", "new")] {
        scratch.write(name, compile(&scratch, compiler, name));
    }
    let link = |address: &str| {
        let mut ld = tool("ld");
        ld.args(["-shared", "--emit-relocs", "-z", "muldefs", "old", "new", "-o", "linked"]);
        ld.arg(format!("-Ttext-segment={address}")).current_dir(scratch.root()).run().success();
        fs::read(scratch.path("linked")).unwrap()
    };
    let image = link("0x2000000");
    assert!(assert_moves_as_relocated(&link("0x1000000"), &image, "linked").len() > 50);

    let adopted = Symbolizer::new(&DebugObject::adopt(&image).unwrap().to_elf());
    let original = Symbolizer::from_bytes(image);
    assert_eq!(adopted.functions(), original.functions());
    let all = Address(0)..Address(u64::MAX);
    assert!(original.lines(all.clone()).len() > 10);
    assert_eq!(adopted.lines(all.clone()), original.lines(all));
}

#[test]
fn a_relocatable_image_gives_lines_as_it_is_and_unwind_rules_once_adopted() {
    let scratch = Scratch::new();
    let image = place(compile(&scratch, "clang-22 -O1 -g -gz", "work"), 1 << 40);
    let adopted = DebugObject::adopt(&image).unwrap().to_elf();
    let functions = Symbolizer::new(&adopted).functions();
    let work = &functions.iter().find(|function| function.name == "work").unwrap().range;
    for symbolizer in [Symbolizer::from_bytes(image), Symbolizer::new(&adopted)] {
        let frame = symbolizer.frames(work.start).pop().unwrap();
        assert_eq!((frame.function.as_deref(), frame.line), (Some("work"), Some(20)));
    }
    let path = scratch.write("adopted", adopted.bytes());
    let rules = tool("llvm-dwarfdump-22").arg("--debug-frame").arg(path).run().success().stdout;
    assert!(rules.contains(&format!("pc={:x}...{:x}", work.start.0, work.end.0)), "{rules}");
}

/// An image whose one unit has one attribute, given as assembly.
fn with_attribute(scratch: &Scratch, abbreviation: &str, value: &str, more: &str) -> Vec<u8> {
    let text = format!(
        ".text; ret
        .section .debug_abbrev; .uleb128 1, 0x11, 0, {abbreviation}, 0, 0, 0
        .section .debug_info; .long 2f - 1f; 1: .short 5; .byte 1, 8; .long 0; .byte 1; {value}; 2:
        {more}\n"
    );
    place(fs::read(scratch.object("unit.s", &text, &[])).unwrap(), 0x1000)
}

#[test]
fn what_cannot_be_merged_safely_is_named() {
    let scratch = Scratch::new();
    let cases = [
        ("3, 0x1f21", ".long 0", "", ".debug_info+0xd: cannot merge the DWARF: the form 0x1f21"),
        ("2, 0x18", ".byte 2, 0xe7, 0", "", "the operation 0xe7 has unknown operands"),
        ("0x2fff, 0x17", ".long 0", "", "the attribute 0x2fff points into an unknown section"),
        ("3, 0x25", ".byte 0", "", "no base for its indexes into .debug_str_offsets"),
        ("3, 0x0e", ".long 2", ".section .debug_str; .asciz \"a\"", "0x2 is outside .debug_str"),
        ("3, 0x0e", ".long 0", ".section .debug_str; .ascii \"a\"", "a string has no end"),
        ("0x49, 0x13", ".long 13", "", "nothing starts at 0xd in .debug_info"),
        ("3, 8", ".ascii \"a\"", "", "it is cut short"),
        ("0x11, 1", ".quad f@GOTOFF", "", ".debug_info+0xd: a relocation of type 25"),
        ("3, 8", ".byte 0", ".section .gnu_debuglink; .byte 0", ".gnu_debuglink section"),
    ];
    for (abbreviation, value, more, expected) in cases {
        let error = DebugObject::adopt(&with_attribute(&scratch, abbreviation, value, more));
        let error = error.expect_err(expected).to_string();
        assert!(error.contains(expected), "{error}");
    }

    let padded = with_attribute(&scratch, "3, 8", ".byte 0", ".zero 6");
    assert_eq!(dwarf(&DebugObject::adopt(&padded).unwrap().to_elf())[".debug_info"].len(), 14);
}

#[test]
fn a_damaged_image_is_refused_or_costs_its_neighbour_nothing() {
    let object = compile(&Scratch::new(), "clang-22 -O2 -g", "work");
    let neighbour = DebugObject::adopt(&place(object.clone(), 2 << 40)).unwrap();
    let code = Symbolizer::new(&neighbour.to_elf()).functions().pop().unwrap().range;
    let expected = Symbolizer::new(&neighbour.to_elf()).frames(code.start);
    let image = place(object, 1 << 40);
    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases: 1000, rng_seed, failure_persistence: None, ..Config::default() };
    let changes = prop::collection::vec(any::<(Index, u8)>(), 1..3);
    let outcome = TestRunner::new(config).run(&changes, |changes| {
        let mut image = image.clone();
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut image) = byte);
        if let Ok(adopted) = DebugObject::adopt(&image)
            && let Ok(merged) = DebugObject::merge(&[&adopted, &neighbour])
        {
            prop_assert_eq!(&Symbolizer::new(&merged.to_elf()).frames(code.start), &expected);
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn images_of_real_engines_read_the_same_once_merged() {
    let scratch = Scratch::new();
    let python = python_tool("bin/python");
    let linked = scratch.object(
        "linked.c",
        "int getppid(void);\nint main(int n) {\n return getppid() + n;\n}",
        &["-g", "-fPIC", "-w"],
    );
    let commands = ["b getppid", "run", &dump_entries(scratch.root())];
    in_gdb(&commands, &[&python, &fixture("inspect/engines.py"), &"no-wait"]);
    in_gdb(&commands, &[&"llvm-jitlink-22", &"--num-threads=0", &linked]);
    let images = entries(scratch.root());
    assert_eq!(images.len(), 3);

    let adopt = |path| DebugObject::adopt(&fs::read(path).unwrap()).unwrap();
    let objects: Vec<_> = images.iter().map(adopt).collect();
    let merged = scratch.write("merged", DebugObject::merge(&objects).unwrap().to_elf().bytes());
    for (image, object) in images.iter().zip(objects) {
        let code = Symbolizer::new(&object.to_elf()).functions().remove(0).range;
        let middle = Address(code.start.0.midpoint(code.end.0));
        let commands = [format!("info line *{middle}"), format!("info scope *{middle}")];
        let ask = |file| gdb(&[&commands[0], &commands[1]]).arg(file).run().success().stdout;
        // Only the merged file has a symbol at the right address for wasmtime's code.
        let without_symbols = |text: String| -> String {
            text.split(['<', '>']).step_by(2).flat_map(str::split_whitespace).collect()
        };
        let original = ask(image);
        assert!(original.starts_with("Line "), "{original}");
        assert_eq!(without_symbols(ask(&merged)), without_symbols(original));
    }
}
