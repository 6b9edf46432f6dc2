//! Kernels, C libraries and parents that differ from the usual.

use std::fs;

use jitscope_tests::{Run, Scratch, fixture, jitscope_path, tool};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, elf, pod};

use crate::command;

const WAYS: [&str; 3] = ["--executor=local", "--executor=spawn", "--lazy"];

/// A program that replaces a function of libc's and one that its library uses, and prints 42.
fn program_and_library(scratch: &Scratch) {
    let library = "int answer(void) { return 0; } int ask(void) { return answer(); }";
    scratch.build("gcc", &[scratch.write("ask.c", library)], &["-shared", "-fPIC"], "libask.so");
    let main = r#"int printf(const char *, ...), ask(void); void *dlsym(void *, const char *);
        int answer(void) { return 40; } int rand(void) { return 2; }
        int main(void) { printf("%d\n", ask() + ((int (*)(void))dlsym(0, "rand"))()); }"#;
    scratch.object("main.c", main, &[]);
}

#[test]
fn the_addend_of_a_jump_slot_means_nothing() {
    let scratch = Scratch::new();
    program_and_library(&scratch);
    // As `-z mark-plt` does, which only a new linker knows.
    let mut bytes = fs::read(scratch.path("libask.so")).unwrap();
    let file = ElfFile64::<LE>::parse(&bytes[..]).unwrap();
    let (_, slots) = file.elf_section_table().section_by_name(LE, b".rela.plt").unwrap();
    let (start, size) = slots.file_range(LE).unwrap();
    let slots = &mut bytes[start as usize..][..size as usize];
    for slot in pod::slice_from_all_bytes_mut::<elf::Rela64<LE>>(slots).unwrap() {
        slot.r_addend.set(LE, 0x1030);
    }
    scratch.write("libask.so", bytes);
    for way in WAYS {
        assert_eq!(
            command(&scratch, &[way, "main.o", "./libask.so"]).run().success().text(),
            "42\n"
        );
    }
}

#[test]
fn proc_need_not_write_to_read_only_pages() {
    let scratch = Scratch::new();
    program_and_library(&scratch);
    let kernel = scratch.build(
        "gcc",
        &[fixture("run/unforced_writes.c")],
        &["-shared", "-fPIC"],
        "kernel.so",
    );
    for way in WAYS {
        let mut run = command(&scratch, &[way, "main.o", "./libask.so", "-lm"]);
        assert_eq!(run.env("LD_PRELOAD", &kernel).run().success().text(), "42\n");
    }
}

#[test]
fn a_parent_may_ignore_sigchld() {
    let scratch = Scratch::new();
    let text =
        "#include <signal.h>\nint main(void) { return 7 + (signal(SIGCHLD, SIG_DFL) == SIG_IGN); }";
    scratch.write("main.c", text);
    let ignoring = |arguments: &str| {
        let mut command = tool("env");
        command.arg("--ignore-signal=CHLD").arg(jitscope_path()).args(arguments.split(' '));
        command.current_dir(scratch.root()).run()
    };
    ignoring("run main.c").status(8);
    ignoring("run --executor=spawn main.c").status(7);
    let debugged = ignoring("gdb -nx -batch -ex run /bin/true").success();
    assert!(debugged.stdout.contains("exited normally"), "{debugged:?}");
}
