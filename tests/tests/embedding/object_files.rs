//! ELF and Mach-O object files that another linker has loaded.

use std::collections::BTreeMap;
use std::fs;

use jitscope_debug_object::{Address, DebugObject, Symbolizer};
use jitscope_jit_runtime::{AutoRegister, register_object};
use jitscope_tests::{Run, Scratch, assert_in_order, fixture, tool};
use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Linkage, c_host, in_gdb, in_lldb, input};

const MACS: [&str; 2] = ["x86_64-apple-macos13", "arm64-apple-macos13"];

fn compile(scratch: &Scratch, source: &str, target: &str, flags: &str) -> Vec<u8> {
    let flags: Vec<_> =
        ["-c", "-target", target, "-DNAME=work"].into_iter().chain(flags.split(' ')).collect();
    fs::read(scratch.build("clang-22", &[fixture(source)], &flags, "object.o")).unwrap()
}

/// An address for each section of a Mach-O file, in the opposite order to its own.
fn scattered(bytes: &[u8]) -> Vec<Address> {
    let count = object::File::parse(bytes).unwrap().sections().count() as u64;
    (0..count).map(|index| Address((1 << 40) - (index << 20))).collect()
}

#[test]
fn a_thousand_loaded_objects_are_one_rendezvous_and_can_be_debugged() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("loader.c"), Linkage::Shared, &[]);
    for (target, first_index) in [("x86_64-linux-gnu", 0), (MACS[0], 1)] {
        let bytes = compile(&scratch, "embedding/unit_image.c", target, "-g");
        let bare =
            scratch.write("bare.o", compile(&scratch, "embedding/unit_image.c", target, "-g0"));
        let file = object::File::parse(&*bytes).unwrap();
        let text = file.section_by_name(".text").unwrap();
        let (offset, size) = text.file_range().unwrap();
        let [index, offset, size] =
            [text.index().0 as u64 - first_index, offset, size].map(|it| it.to_string());
        let unit = scratch.write("unit.o", &bytes);

        let commands = |show| ["b unit_0077", "run", "next", show, "bt", "c"];
        let text = in_gdb(&commands("info locals"), &[&host, &unit, &index, &offset, &size, &bare]);
        assert_in_order(
            &text,
            &["unit_0077 (n=5)", "image.c:2", "tripled = 15", "#1", "main", "normally"],
        );
        let text = in_lldb(&commands("v"), &[&host, &unit, &index, &offset, &size, &bare]);
        assert_in_order(
            &text,
            &["unit_0077(n=5) at unit_image.c:2", "tripled = 15", "#1", "`main"],
        );
    }
}

#[test]
fn an_object_with_no_code_shows_its_variables() {
    let scratch = Scratch::new();
    let host = c_host(&scratch, &input("data_loader.c"), Linkage::Shared, &[]);
    let source = scratch.write("data.c", "int counter = 42;");
    for (target, first_index) in [("x86_64-linux-gnu", 0), (MACS[0], 1)] {
        let object =
            scratch.build("clang-22", &[&source], &["-c", "-g", "-target", target], "data.o");
        let bytes = fs::read(&object).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let index = (file.section_by_name(".data").unwrap().index().0 - first_index).to_string();
        // The host has changed the value since it was loaded.
        let commands = ["b ready", "run", "p counter", "c"];
        assert_in_order(&in_gdb(&commands, &[&host, &object, &index]), &["$1 = 43", "normally"]);
        assert_in_order(
            &in_lldb(&commands, &[&host, &object, &index]),
            &["(int) 43", "status = 0"],
        );
    }
}

#[test]
fn mach_o_objects_symbolize_as_llvm_says() {
    let scratch = Scratch::new();
    for (target, flags) in
        MACS.into_iter().flat_map(|it| [(it, "-O2 -gdwarf-4"), (it, "-O2 -gdwarf-5")])
    {
        let bytes = compile(&scratch, "adoption/rich.c", target, flags);
        let addresses = scattered(&bytes);
        let elf = DebugObject::from_object_file(&bytes, &addresses).unwrap().to_elf();
        let converted = scratch.write("converted", elf.bytes());
        tool("llvm-dwarfdump-22").arg("--verify").arg(converted).run().success();
        let symbolizer = Symbolizer::new(&elf);
        let functions = symbolizer.functions();
        assert_eq!(functions.iter().map(|it| &*it.name).collect::<Vec<_>>(), ["complain", "work"]);

        // The code is the first section, at 0 in the file's own space.
        let offsets = (0..functions[1].range.end.0 - addresses[0].0).step_by(4);
        let mut llvm = tool("llvm-symbolizer-22");
        llvm.args(["--output-style=JSON", "--obj"]).arg(scratch.path("object.o"));
        let answers = llvm.args(offsets.clone().map(|it| it.to_string())).run().success().stdout;
        let answers: Vec<serde_json::Value> = serde_json::from_str(&answers).unwrap();
        let mut deepest = 0;
        for (offset, answer) in offsets.zip(answers) {
            let lines =
                answer["Symbol"].as_array().unwrap().iter().map(|it| it["Line"].as_u64().unwrap());
            let frames = symbolizer.frames(Address(addresses[0].0 + offset));
            let found: Vec<u64> = frames.iter().map(|it| it.line.unwrap_or(0).into()).collect();
            assert_eq!(found, lines.collect::<Vec<_>>(), "{target} {flags} {offset:#x}");
            deepest = deepest.max(frames.len());
        }
        assert_eq!(deepest, 2);
    }
}

/// For each function, its rule with the most saved registers, as llvm-dwarfdump prints it.
fn body_rules(scratch: &Scratch, bytes: &[u8]) -> BTreeMap<String, String> {
    let elf = DebugObject::from_object_file(bytes, &scattered(bytes)).unwrap().to_elf();
    let path = scratch.write("converted", elf.bytes());
    let dump = tool("llvm-dwarfdump-22").arg("--debug-frame").arg(path).run().success().stdout;
    let rule = |fde: &str| {
        let rows = fde.split("\n0000").next()?.lines().filter_map(|line| line.split_once(": CFA="));
        let (_, fullest) = rows.max_by_key(|(_, rule)| rule.len())?;
        Some((fde.lines().next()?.to_owned(), fullest.to_owned()))
    };
    dump.split(" pc=").skip(1).map(|fde| rule(fde).unwrap()).collect()
}

#[test]
fn compact_unwind_records_give_the_rules_that_dwarf_does() {
    let scratch = Scratch::new();
    for (target, frame) in [(MACS[0], "-fno-omit"), (MACS[0], "-fomit"), (MACS[1], "-fno-omit")] {
        let rules = |more: &str| {
            let flags = format!("-O2 {frame}-frame-pointer {more}");
            let bytes = compile(&scratch, "adoption/frames.c", target, &flags);
            let mut dump = tool("llvm-dwarfdump-22");
            let dump =
                dump.arg("--debug-frame").arg(scratch.path("object.o")).run().success().stdout;
            (dump.contains(" FDE "), body_rules(&scratch, &bytes))
        };
        let (has_fdes, compact) = rules("-femit-dwarf-unwind=no-compact-unwind");
        assert!(!has_fdes && compact.len() >= 2, "{target} {frame}");
        let (has_fdes, mut expected) = rules("-g -fforce-dwarf-frame");
        // A leaf with no frame at all may have no record.
        expected.retain(|code, _| compact.contains_key(code));
        assert_eq!((has_fdes, compact), (true, expected), "{target} {frame}");
    }
}

#[test]
fn foreign_and_damaged_objects_are_refused_or_harmless() {
    let bytes = compile(&Scratch::new(), "adoption/rich.c", MACS[1], "-O2 -g");
    let addresses = scattered(&bytes);
    let refusal =
        |bytes| register_object(bytes, &addresses, AutoRegister::On).unwrap_err().to_string();
    assert!(refusal(&bytes).contains("it is for AArch64, and this is x86-64"));
    assert!(refusal(b"!<arch>\n").contains("neither ELF nor"));

    let rng_seed = RngSeed::Fixed(1);
    let config = Config { cases: 1000, rng_seed, failure_persistence: None, ..Config::default() };
    let changes = prop::collection::vec(any::<(Index, u8)>(), 1..4);
    let outcome = TestRunner::new(config).run(&changes, |changes| {
        let mut bytes = bytes.clone();
        changes.into_iter().for_each(|(index, byte)| *index.get_mut(&mut bytes) = byte);
        if let Ok(object) = DebugObject::from_object_file(&bytes, &addresses) {
            prop_assert_eq!(DebugObject::from_bytes(object.to_bytes()), Ok(object));
        }
        Ok(())
    });
    outcome.unwrap();
}
