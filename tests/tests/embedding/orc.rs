//! jitscope-orc.h, with the newest and the oldest LLVM that are installed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, fixture, gdb, lldb, tool, wrapped};

use crate::support::{blocks, cmake, cmake_build};

/// The two releases, oldest first.
fn releases() -> [u32; 2] {
    let is_installed = |release: &u32| llvm_package(*release).exists();
    let all: Vec<_> = (13..=40).filter(is_installed).collect();
    assert!(all.len() >= 2, "two releases of llvm-N-dev are needed; run scripts/test");
    [all[0], all[all.len() - 1]]
}

fn llvm_package(release: u32) -> PathBuf {
    format!("/usr/lib/llvm-{release}/lib/cmake/llvm/LLVMConfig.cmake").into()
}

fn llvm_option(release: u32) -> String {
    format!("-DLLVM_DIR={}", llvm_package(release).parent().unwrap().display())
}

/// fixtures/orc/host.cpp, and a folder with its inputs.
struct Engine {
    program: PathBuf,
    scratch: Scratch,
}

impl Engine {
    /// `linkage` is a target of fixtures/orc/CMakeLists.txt. The tests share one build.
    fn linked(release: u32, linkage: &str) -> Self {
        // scripts/in-debian shows this folder to another system.
        let gcc = tool("g++").arg("-dumpversion").run().success().stdout;
        let name = format!("orc-llvm{release}-gcc{}", gcc.trim());
        let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let turn = File::create(build.with_extension("lock")).unwrap();
        turn.lock().unwrap();
        if !build.join("Makefile").exists() {
            cmake(&fixture("orc"), &build).arg(llvm_option(release)).run().success();
        }
        cmake_build(&build, linkage);

        let scratch = Scratch::new();
        for name in ["tally.c", "tally.ll"] {
            fs::copy(fixture("orc").join(name), scratch.path(name)).unwrap();
        }
        Self { program: build.join(linkage), scratch }
    }

    fn newest() -> Self {
        Self::linked(releases()[1], "jitscope_first")
    }

    fn each() -> [Self; 2] {
        releases().map(|release| Self::linked(release, "jitscope_first"))
    }

    /// Makes NAME.o, in which each function has a section.
    fn compile(&self, name: &str, source: &str) {
        let source = self.scratch.write(&format!("{name}.c"), source);
        let flags = ["-c", "-g", "-fPIC", "-ffunction-sections"];
        self.scratch.build("gcc", &[source], &flags, &format!("{name}.o"));
    }

    fn under(&self, mut command: Command, before: &[&dyn AsRef<OsStr>], orders: &str) -> String {
        command.args(before).args(orders.split(' ')).current_dir(self.scratch.root());
        command.run().success().text()
    }

    fn run(&self, orders: &str) -> String {
        self.under(Command::new(&self.program), &[], orders)
    }

    fn in_gdb(&self, commands: &[&str], orders: &str) -> String {
        self.under(gdb(commands), &[&"--args", &self.program], orders)
    }

    fn in_lldb(&self, commands: &[&str], orders: &str) -> String {
        self.under(lldb(commands), &[&"--", &self.program], orders)
    }
}

#[test]
fn the_guides_engine_builds_with_cmake_and_stops_with_lines_and_variables() {
    let scratch = Scratch::new();
    let [source] = blocks("orc", "cpp").try_into().unwrap();
    let [project] = blocks("orc", "cmake").try_into().unwrap();
    assert_eq!(source.lines().filter(|line| line.contains("jitscope")).count(), 2);
    scratch.write("engine.cpp", source);
    scratch.write("CMakeLists.txt", project);
    let (build, newest) = (scratch.path("build"), releases()[1]);
    cmake(scratch.root(), &build).arg(llvm_option(newest)).run().success();
    cmake_build(&build, "engine");
    let flags = ["-g", "-S", "-emit-llvm"];
    scratch.build(&format!("clang-{newest}"), &[fixture("orc/tally.c")], &flags, "tally.ll");

    let engine = Engine { program: build.join("engine"), scratch };
    assert_eq!(engine.run("tally.ll"), "46\n");
    let commands = ["b tally.c:5", "run", "bt", "p total", "p calls", "up", "p twice", "c"];
    let text = engine.in_gdb(&commands, "tally.ll");
    assert_in_order(&text, &["#0  bump (n=6)", "tally.c:5", "tally (n=3)", "tally.c:9", "main"]);
    assert_in_order(&text, &["$1 = 40", "$2 = 6", "$3 = 6", "exited normally"]);
    let text = engine.in_lldb(&commands, "tally.ll");
    assert_in_order(&text, &["bump(n=6) at tally.c:5", "tally(n=3) at tally.c:9", "`main"]);
    assert_in_order(&text, &["(int) 40", "(int) 6", "p twice", "(int) 6", "status = 0"]);
}

#[test]
fn lazy_functions_stop_and_keep_their_globals() {
    for engine in Engine::each() {
        // A function, and with it the object that has only the globals; then the other function.
        let counts = engine.run("lazy on tally.ll call=bump count call=tally count");
        assert_in_order(&counts, &["2 objects, 1 rendezvous", "= 46", "3 objects, 1 rendezvous"]);

        let commands = ["b tally", "b bump", "run", "c", "next", "bt", "p total", "p calls", "c"];
        for kind in ["lazy", "threads"] {
            let orders = format!("{kind} on tally.ll call=tally");
            let text = engine.in_gdb(&commands, &orders);
            assert_in_order(&text, &["tally (n=3)", "#0  bump (n=6)", "tally.c:5", "tally.c:9"]);
            assert_in_order(&text, &["$1 = 40", "$2 = 6", "exited normally"]);
        }
        let text = engine.in_lldb(&commands, "lazy on tally.ll call=tally");
        assert_in_order(&text, &["tally(n=3)", "bump(n=6) at tally.c:5", "(int) 40", "(int) 6"]);
    }
}

#[test]
fn no_breakpoint_is_missed_while_threads_link_objects_that_need_each_other() {
    let engine = Engine::newest();
    let names: Vec<_> = (0..16).map(|index| format!("f{index}")).collect();
    for (index, name) in names.iter().enumerate() {
        // Four rings of four. Each call stops twice, in its own object and in the next.
        let next = &names[index / 4 * 4 + (index + 1) % 4];
        engine.compile(
            name,
            &format!("int {next}(int);\nint {name}(int n) {{ return n ? {next}(0) : 7; }}"),
        );
    }
    let stop = |(number, name)| [format!("b {name}"), format!("ignore {number} 99")];
    let stops: Vec<_> = (1..).zip(&names).flat_map(stop).collect();
    let commands: Vec<_> =
        stops.iter().map(String::as_str).chain(["run", "info breakpoints"]).collect();
    let orders = format!("threads on {}.o race={} count", names.join(".o "), names.join(","));
    let text = engine.in_gdb(&commands, &orders);
    assert_eq!(text.matches("already hit 2 times").count(), 16, "{text}");
    assert_in_order(&text, &["16 objects", "exited normally"]);
}

#[test]
fn objects_share_a_rendezvous_only_where_none_can_run_sooner() {
    for engine in Engine::each() {
        engine.compile("top", "int middle(int); int top(int n) { return middle(n) + 1; }");
        engine.compile("middle", "int leaf(int); int middle(int n) { return leaf(n) + 1; }");
        engine.compile("leaf", "int leaf(int n) { return n; }");
        let text = engine.in_gdb(
            &["b top", "run", "b leaf", "c", "bt", "c"],
            "plain on top.o middle.o leaf.o call=top count",
        );
        assert_in_order(&text, &["#0  leaf (n=3)", "middle (n=3)", "top (n=3)"]);
        assert_in_order(&text, &["top(3) = 5", "3 objects, 1 rendezvous"]);

        // `alone` is ready, and is called, while the object that its neighbour needs is unemitted.
        let source =
            "int leaf(int); int tied(int n) { return leaf(n); } int alone(int n) { return n; }";
        engine.compile("mixed", source);
        let text =
            engine.in_gdb(&["b alone", "run", "c"], "plain on mixed.o leaf.o early=alone count");
        assert_in_order(&text, &["alone (n=3)", "alone(3) = 3", "2 objects, 2 rendezvous"]);

        // `top` waits for a link that fails, and is then removed with the JIT.
        let text = engine.run("plain on top.o middle.o call=top tally.ll call=tally");
        assert_in_order(&text, &["Failed to materialize", "tally(3) = 46"]);
    }
}

#[test]
fn with_auto_register_off_one_flush_shows_everything() {
    for engine in Engine::each() {
        engine.compile("leaf", "int leaf(int n) { return n; }");
        let orders = "lazy off tally.ll leaf.o call=tally call=leaf count flush count call=tally";
        let text = engine.in_gdb(&["b bump", "run", "bt", "info line leaf", "c"], orders);
        assert_in_order(&text, &["4 objects, 0 rendezvous", "4 objects, 1 rendezvous", "#0  bump"]);
        assert_in_order(&text, &["tally (n=3)", "leaf.c\" starts at", "exited normally"]);
    }
}

#[test]
fn a_removed_trackers_code_is_forgotten_and_its_successor_is_not() {
    for engine in Engine::each() {
        engine.compile("old", "int step(int before) { return before + 1; }");
        engine.compile("new", "int step(int after) { return after + 2; }");
        let orders = |setting| {
            format!(
                "plain {setting} track old.o call=step flush call=step track tally.ll call=tally \
                 merge count remove count checkpoint new.o call=step flush call=step"
            )
        };
        for setting in ["on", "off"] {
            let text = engine.run(&orders(setting));
            assert_in_order(&text, &["step(3) = 4", "2 objects", "0 objects", "step(3) = 5"]);
        }
        let commands = ["b step", "b checkpoint", "run", "c", "c", "info address tally", "c", "bt"];
        let text = engine.in_gdb(&commands, &orders("on"));
        assert_in_order(&text, &["step (before=3)", "checkpoint ()", "#0  step (after=3)"]);
        assert_in_order(&text, &["No symbol \"tally\""]);
        let text = engine.in_lldb(&["b step", "run", "c", "c"], &orders("on"));
        assert_in_order(&text, &["step(before=3) at old.c", "step(after=3) at new.c"]);
    }
}

#[test]
fn sections_are_found_though_they_share_a_name_or_are_dropped() {
    for engine in Engine::each() {
        for (name, seed) in [("first", 10), ("second", 20)] {
            let flags = format!(
                "-c -gdwarf-4 -fPIC -ffunction-sections -fdata-sections -fno-unique-section-names \
                 -DNAME={name} -DSEED={seed}"
            );
            let flags: Vec<_> = flags.split_whitespace().collect();
            engine.scratch.build(
                "clang",
                &[fixture("orc/shared.cpp")],
                &flags,
                &format!("{name}.o"),
            );
        }
        let commands = ["b second", "run", "step", "step", "bt", "b 11", "c", "p small", "p large"];
        let text = engine.in_gdb(&commands, "plain on first.o second.o call=first call=second");
        assert_in_order(&text, &["#0  doubled (n=3)", "second (n=3)", "$1 = 3", "$2 = 26"]);
    }
}

#[test]
fn a_common_variable_has_its_address() {
    let engine = Engine::newest();
    let source = "__attribute__((common)) int shared;\nint publish(int n) { return shared = n; }";
    engine.compile("common", source);
    let commands = ["b publish", "run", "finish", "target variable shared"];
    assert_in_order(&engine.in_lldb(&commands, "plain on common.o call=publish"), &["shared = 3"]);
}

#[test]
fn an_object_that_cannot_be_merged_still_runs_and_is_listed_if_it_can_be() {
    let engine = Engine::newest();
    let unmergeable = r#"asm(".section .ctf; .byte 0; .text");"#;
    engine.compile("code", &format!("{unmergeable} int odd(int n) {{ return n; }}"));
    let text = engine.in_gdb(&["b odd", "run"], "plain on code.o call=odd");
    assert_in_order(&text, &["odd (n=3)", "code.c:1"]);

    engine.compile("data", &format!("{unmergeable} int amount = 4;"));
    engine.compile("user", "extern int amount; int user(int n) { return n + amount; }");
    let text = engine.run("plain on data.o user.o call=user count");
    assert_in_order(&text, &["user(3) = 7", "1 objects, 1 rendezvous"]);
    assert_in_order(&text, &["debuggers will not see data.o", ".ctf section cannot be merged"]);
}

#[test]
fn both_debuggers_stop_however_llvm_is_linked() {
    for linkage in ["llvm_first", "static_llvm", "all_static"] {
        let engine = Engine::linked(releases()[1], linkage);
        let (commands, orders) = (["b bump", "run", "c"], "lazy on tally.ll call=tally");
        assert_in_order(&engine.in_gdb(&commands, orders), &["bump (n=6)", "exited normally"]);
        assert_in_order(&engine.in_lldb(&commands, orders), &["bump(n=6)", "status = 0"]);
    }
}

/// lldb now and then picks LLVM's rendezvous, though ours comes first.
#[test]
fn a_debugger_that_watches_only_the_later_jit_is_told_there() {
    let engine = Engine::newest();
    let libraries = tool("ldd").arg(&engine.program).run().success().stdout;
    let llvm = libraries.split_whitespace().find(|word| word.starts_with("libLLVM")).unwrap();
    let watch = format!("breakpoint set --name __jit_debug_register_code --shlib {llvm}");
    let commands = ["settings set plugin.jit-loader.gdb.enable off", &watch, "run"];
    let text = engine.in_lldb(&commands, "plain on tally.ll call=tally");
    assert_in_order(&text, &["stop reason = breakpoint 1.1"]);
}

#[test]
fn gdb_finds_the_code_in_a_core_if_jitscope_comes_first_or_shares_llvms_list() {
    for linkage in ["jitscope_first", "one_list"] {
        let engine = Engine::linked(releases()[1], linkage);
        engine.in_gdb(&["b bump", "run", "gcore core"], "plain on tally.ll call=tally");
        let text = engine.under(gdb(&["bt"]), &[&engine.program], "core");
        assert_in_order(&text, &["bump (n=6)", "tally (n=3)"]);
    }
}

#[test]
fn the_wrappers_stop_too() {
    let (engine, commands) =
        (Engine::linked(releases()[1], "llvm_first"), ["b bump", "run", "p total"]);
    let orders = "lazy on tally.ll call=tally";
    let text = engine.under(wrapped(&gdb(&commands)), &[&"--args", &engine.program], orders);
    assert_in_order(&text, &["bump (n=6)", "$1 = 40"]);
    let text = engine.under(wrapped(&lldb(&commands)), &[&"--", &engine.program], orders);
    assert_in_order(&text, &["bump(n=6)", "(int) 40"]);
}

#[test]
fn a_jit_that_cannot_be_served_is_refused_with_the_cause() {
    let program = Engine::newest().program;
    for (kind, cause) in [("rtdyld", "does not link with JITLink"), ("remote", "another process")] {
        assert_in_order(
            &Command::new(&program).args([kind, "on"]).run().status(1).stderr,
            &[cause],
        );
    }
}
