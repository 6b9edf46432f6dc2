//! The merged DWARF itself, taken out of the process by gdb and given to LLVM's verifier.

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, tool};

use crate::{in_gdb, in_lldb, rust};

/// Two sets of compilers and flags for `comdat.cpp`'s units. The later units lose code to the first.
const MIXTURES: [[(&str, &str); 3]; 2] = [
    [("clang++", "-gz"), ("g++", "-gdwarf-4"), ("g++", "-gdwarf-5")],
    [("g++", "-gz"), ("clang++", "-gdwarf-5"), ("clang++", "-gdwarf-4")],
];

fn mixed_units(scratch: &Scratch, mixture: [(&str, &str); 3]) -> &'static str {
    for (unit, (compiler, flag)) in (1..).zip(mixture) {
        let flags = ["-g", "-c", "-std=c++17", flag, &format!("-DUNIT={unit}")];
        scratch.build(compiler, &[fixture("native/comdat.cpp")], &flags, &format!("unit{unit}.o"));
    }
    "unit1.o unit2.o unit3.o -lstdc++"
}

fn verify(scratch: &Scratch, file: &str) {
    tool("llvm-dwarfdump").current_dir(scratch.root()).args(["--verify", file]).run().success();
}

#[test]
fn llvm_accepts_gcc_clang_and_rustc_units_merged() {
    let scratch = Scratch::new();
    let std = rust::compile(&scratch);
    // One `main` is enough.
    tool("objcopy")
        .arg("--redefine-sym=main=rust_main")
        .arg(scratch.path("panics.o"))
        .run()
        .success();
    scratch.object("plain.c", "int plain(int x) { return x * 3; }", &["-O2", "-g3"]);

    let commands = [
        "break __jit_debug_register_code",
        "run",
        "set language c",
        "set $entry = ((char ***)&__jit_debug_descriptor)[1]",
        "dump binary memory merged.elf $entry[2] $entry[2]+(long)$entry[3]",
    ];
    for (mixture, way) in [(0, ""), (1, ""), (0, "--one-at-a-time --auto-register off")] {
        let units = mixed_units(&scratch, MIXTURES[mixture]);
        ["unit1.o", "unit2.o", "unit3.o", "panics.o", "plain.o"]
            .iter()
            .for_each(|it| verify(&scratch, it));
        let text = in_gdb(
            &scratch,
            &commands,
            &format!("{units} panics.o plain.o {} {way}", std.display()),
        );
        assert!(scratch.path("merged.elf").exists(), "{text}");
        verify(&scratch, "merged.elf");
        let mut dump = tool("llvm-dwarfdump");
        let units = dump.arg("--recurse-depth=0").arg(scratch.path("merged.elf")).run().success();
        assert_in_order(&units.stdout, &["GNU C++17", "rustc", "GNU C1"]);
        std::fs::remove_file(scratch.path("merged.elf")).unwrap();
    }
}

#[test]
fn discarded_copies_of_a_function_are_not_places_to_stop() {
    for mixture in MIXTURES {
        let scratch = Scratch::new();
        let units = mixed_units(&scratch, mixture);
        let commands = [
            "break counter",
            "break second",
            "run",
            "info breakpoints 1",
            "delete 1",
            "continue",
            "up",
        ];
        let text = in_gdb(&scratch, &commands, units);
        assert_in_order(
            &text,
            &["Breakpoint 1, counter () at", "Breakpoint 2, second () at", "in main () at"],
        );
        assert!(!text.contains("MULTIPLE"), "{text}");
        let commands = ["breakpoint set -f comdat.cpp -l 9", "run", "breakpoint list"];
        let text = in_lldb(&scratch, &commands, units);
        assert_in_order(&text, &["counter() at comdat.cpp:9"]);
        assert!(!text.contains("unresolved"), "{text}");
    }
}
