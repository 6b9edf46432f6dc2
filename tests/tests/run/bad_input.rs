//! Input that cannot be linked gets status 125, and a message with the file and the cause.

use std::fs;

use jitscope_tests::{Scratch, assert_in_order};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object, ObjectSection};

use crate::run;

const MAIN: &str = "int puts(const char *); int main(void) { return puts(\"ran\") < 0; }";

#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, pieces: &[&str]) {
    let outcome = run(scratch, arguments).status(125);
    assert_eq!(outcome.stdout, "");
    assert_in_order(&outcome.stderr, &[&["error: "], pieces].concat());
}

#[test]
fn files_that_are_not_objects() {
    let scratch = Scratch::new();
    let object = fs::read(scratch.object("main.c", MAIN, &[])).unwrap();
    let archive = fs::read(scratch.archive("rcs", "whole.a", &["main.o"])).unwrap();
    let build =
        |compiler, flags: &[&str], output| scratch.build(compiler, &["main.c"], flags, output);
    scratch.write("empty.o", "");
    scratch.write("text.o", "hello\n");
    scratch.write("header.o", &object[..12]);
    scratch.write("half.o", &object[..object.len() / 2]);
    scratch.write("half.a", &archive[..archive.len() / 2]);
    scratch.write("loop.so", "INPUT(loop.so)");
    fs::create_dir(scratch.path("folder.o")).unwrap();
    build("clang", &["-c", "--target=aarch64-linux-gnu"], "arm.o");
    build("clang", &["-c", "--target=i386-linux-gnu"], "small.o");
    build("clang", &["-c", "--target=riscv64-linux-gnu"], "riscv.o");
    build("clang", &["-c", "--target=x86_64-apple-macos"], "apple.o");
    build("clang", &["-c", "-flto"], "bitcode.o");
    build("gcc", &["-c", "-flto"], "lto.o");
    build("gcc", &[], "pie");
    build("gcc", &["-no-pie"], "fixed");
    scratch.object("crt.s", ".section .init; .globl _init; _init: sub $8, %rsp\n", &[]);
    for (file, cause) in [
        ("absent.o", "No such file"),
        ("folder.o", "directory"),
        ("empty.o", "empty"),
        ("text.o", "not an ELF object"),
        ("header.o", "truncated"),
        ("half.o", "truncated"),
        ("half.a", "truncated"),
        ("loop.so", "includes itself"),
        ("arm.o", "another architecture, AArch64"),
        ("small.o", "i386"),
        ("riscv.o", "RISCV"),
        ("apple.o", "Mach-O"),
        ("bitcode.o", "LLVM bitcode"),
        ("lto.o", "GCC LTO"),
        ("pie", "an executable"),
        ("fixed", "an executable"),
        ("crt.o", "start-up code"),
    ] {
        assert_refused(&scratch, file, &[&format!("{file}: "), cause]);
    }
    for (member, cause) in [("arm.o", "AArch64"), ("lto.o", "GCC LTO")] {
        scratch.archive("rcS", &format!("{member}.a"), &[member]);
        assert_refused(&scratch, &format!("{member}.a"), &[&format!(".a({member}): "), cause]);
    }
    build("gcc", &["-c", "-flto", "-ffat-lto-objects"], "fat.o");
    assert_eq!(run(&scratch, "fat.o").success().stdout, "ran\n");
}

#[test]
fn an_unknown_relocation() {
    let scratch = Scratch::new();
    let mut bytes = fs::read(scratch.object("main.c", MAIN, &[])).unwrap();
    let file = ElfFile64::<LittleEndian>::parse(&*bytes).unwrap();
    let table = file.section_by_name(".rela.text").unwrap();
    assert!(table.size() > 0);
    let first = table.elf_section_header().sh_offset(LittleEndian) as usize;
    bytes[first + 8] = 200;
    scratch.write("odd.o", bytes);
    assert_refused(&scratch, "odd.o", &["odd.o: .text+0x", "relocation type 200"]);
}

#[test]
fn undefined_symbols_come_together_demangled_with_who_wants_them() {
    let scratch = Scratch::new();
    scratch.object(
        "a.cpp",
        "namespace geo { int area(double); } int main() { return geo::area(1); }",
        &[],
    );
    let text = "extern int lost; extern __thread int far; int b(void) { return lost + far; }";
    scratch.object("b.c", text, &[]);
    let pieces = [
        "3 undefined",
        "`geo::area(double)`, wanted by a.o",
        "`lost`, wanted by b.o",
        "`far`, wanted by b.o",
    ];
    assert_refused(&scratch, "a.o b.o", &pieces);
    assert_refused(&scratch, "a.o b.o --executor spawn", &pieces);
    assert_refused(&scratch, "a.o b.o --one-at-a-time", &["geo::area", "only the links before it"]);

    scratch.object("throws.cpp", "int main() { throw 1; }", &[]);
    assert_refused(&scratch, "throws.o", &["__cxa_throw", "-lstdc++"]);
}

#[test]
fn a_duplicate_names_both_files() {
    let scratch = Scratch::new();
    scratch.object("one.c", MAIN, &[]);
    scratch.object("two.c", MAIN, &[]);
    for way in ["", "--one-at-a-time", "--lazy"] {
        assert_refused(
            &scratch,
            &format!("one.o two.o {way}"),
            &["`main` is defined twice", "one.o", "two.o"],
        );
    }
}

#[test]
fn what_is_missing_is_named() {
    let scratch = Scratch::new();
    scratch.object("main.c", MAIN, &[]);
    scratch.write("wrong.c", "int main(void) { return oops; }");
    assert_refused(&scratch, "main.o --entry start", &["`start`"]);
    assert_refused(&scratch, "main.o -L. -lnowhere", &["-lnowhere", "looked in ."]);
    assert_refused(&scratch, "wrong.c", &["wrong.c: cc failed", "oops"]);
    assert_refused(&scratch, "@absent", &["@absent", "No such file"]);
    assert_refused(&scratch, "main.o --no-such-flag", &["--no-such-flag"]);
}

#[test]
fn code_that_is_not_position_independent_gets_the_advice_if_it_cannot_be_placed() {
    let scratch = Scratch::new();
    scratch.object("far.c", "int far;", &[]);
    scratch.object("main.c", "extern int far; int *main(void) { return &far; }", &["-fno-pic"]);
    let pieces = ["main.o: .text+0x", "R_X86_64_32 cannot reach `far`", "-fPIC"];
    assert_refused(&scratch, "--one-at-a-time far.o main.o", &pieces);
}

#[test]
fn objects_that_ask_for_the_impossible() {
    let scratch = Scratch::new();
    scratch.object("rwx.s", ".section .both,\"awx\"\nnop\n", &[]);
    assert_refused(&scratch, "rwx.o", &["rwx.o: section .both", "writable and executable"]);
    scratch.object("vast.s", ".bss\n.zero 1 << 40\n", &[]);
    assert_refused(&scratch, "vast.o", &["zero-filled data", "limit", "vast.o"]);
    scratch.object("plain.c", "extern int x; int main(void) { return x; }", &[]);
    scratch.object("local.c", "__thread int x;", &[]);
    assert_refused(&scratch, "plain.o local.o", &["plain.o: ", "`x`", "thread-local"]);
}
