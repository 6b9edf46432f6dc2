//! What gdb and lldb see of described functions and images: live, attached later, and in a core.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, gdb, jitscope, lldb, tool};

use crate::support::{Linkage, c_host, in_gdb, in_lldb, input, scenarios};

#[test]
fn gdb_steps_by_line_and_unwinds_even_from_the_last_instruction() {
    let commands = [
        "b toy_0",
        "run",
        "next",
        "info locals",
        "step",
        "bt",
        "finish",
        "next",
        "stepi",
        "finish",
    ];
    let text = in_gdb(&commands, &[&scenarios(), &"simple"]);
    assert_in_order(&text, &["toy_0 (n=20) at toy_0.toy:2", "next = 21", "#0  identity (n=21)"]);
    assert_in_order(&text, &["#1 ", "toy_0 (n=20) at toy_0.toy:3", "#2 ", "simple", "#3 ", "main"]);
    assert_in_order(&text, &["toy_0.toy:4", "in simple ()", "Value returned is $2 = 42"]);
}

#[test]
fn lldb_steps_by_line_and_unwinds_even_from_the_last_instruction() {
    let commands =
        ["b toy_0", "run", "next", "v", "step", "bt", "finish", "next", "stepi", "finish"];
    let text = in_lldb(&commands, &[&scenarios(), &"simple"]);
    assert_in_order(&text, &["toy_0(n=20) at toy_0.toy:2", "(long) next = 21", "`identity"]);
    assert_in_order(&text, &["#1", "toy_0(n=20) at toy_0.toy:3", "#2", "`simple", "#3", "`main"]);
    assert_in_order(&text, &["toy_0.toy:4", "toy_0.toy:5", "(long) $1 = 42", "`simple"]);
}

#[test]
fn a_batch_is_one_rendezvous_and_both_debuggers_know_all_of_it() {
    let host = scenarios();
    let count = "dprintf __jit_debug_register_code,\"RENDEZVOUS\\n\"";
    let commands = [count, "b checkpoint", "run", "rbreak ^toy_"];
    let in_gdb = in_gdb(&commands, &[&host, &"batch"]);
    assert_eq!(in_gdb.lines().filter(|line| *line == "RENDEZVOUS").count(), 1);
    let commands = ["b checkpoint", "run", "breakpoint set -r ^toy_", "breakpoint list"];
    let in_lldb = in_lldb(&commands, &[&host, &"batch"]);
    for slot in 0..1000 {
        assert!(in_gdb.contains(&format!("file toy_{slot}.toy, line 2")), "{slot}: {in_gdb}");
        assert!(in_lldb.contains(&format!("`toy_{slot} + 12 at toy_{slot}.toy:2")), "{in_lldb}");
    }
}

#[test]
fn a_merged_entry_is_there_for_a_later_debugger_and_in_a_core() {
    let scratch = Scratch::new();
    let (host, core) = (scenarios(), scratch.path("core"));
    let mut waiting = Command::new(host).arg("waiting").background();
    waiting.await_stdout("ready");
    let id = waiting.id().to_string();

    let gcore = format!("gcore {}", core.display());
    let attached = gdb(&["bt -full", &gcore]).args(["--pid", &id]).run().success();
    let in_core = gdb(&["bt -full"]).arg(host).arg(&core).run().success();
    for text in [attached.text(), in_core.text()] {
        assert_in_order(&text, &["toy_3 (n=20) at toy_3.toy:3", "next = 21", "waiting ()", "main"]);
    }
    let attached = lldb(&["bt", "detach"]).args(["--attach-pid", &id]).run().success();
    // lldb looks for JIT-compiled code in a core only when asked to.
    let enable = ["-O", "settings set plugin.jit-loader.gdb.enable on"];
    let in_core = lldb(&["bt"]).args(enable).arg(host).arg("--core").arg(&core).run().success();
    for text in [attached.text(), in_core.text()] {
        assert_in_order(&text, &["toy_3(n=20) at toy_3.toy:3", "`waiting", "`main"]);
    }
}

#[test]
fn eight_threads_leave_gdb_with_exactly_the_live_entries() {
    let commands = ["b checkpoint", "run", "maint info jit", "info functions ^toy_"];
    let text = in_gdb(&commands, &[&scenarios(), &"threads"]);

    let listed: BTreeSet<_> = text.lines().filter_map(|line| line.strip_prefix("entry ")).collect();
    let table = text.lines().skip_while(|line| !line.contains("jit_code_entry address")).skip(1);
    let table = table.filter_map(|line| line.split_whitespace().next());
    let known: BTreeSet<_> = table.take_while(|word| word.starts_with("0x")).collect();
    assert!(!listed.is_empty() && known == listed, "{text}");

    let slot = |line: &str| line.split_once("long toy_")?.1.split_once('(')?.0.parse().ok();
    let mut slots: Vec<u32> = text.lines().filter_map(slot).collect();
    slots.sort();
    assert_eq!(slots, (0..240).step_by(5).collect::<Vec<_>>(), "{text}");
}

#[test]
fn names_are_found_where_two_batches_interleave() {
    let host = scenarios();
    let session =
        |lookup: &str, debugger: fn(&[&str], &[&dyn AsRef<std::ffi::OsStr>]) -> String| {
            let lookups: Vec<_> =
                (0..40).map(|slot| format!("{lookup} &slots[{}]", slot * 32 + 9)).collect();
            let mut commands = vec!["b checkpoint", "run"];
            commands.extend(lookups.iter().map(String::as_str));
            let text = debugger(&commands, &[&host, &"interleaved"]);
            (0..40).for_each(|slot| assert!(text.contains(&format!("toy_{slot} + 9")), "{text}"));
        };
    session("info symbol", in_gdb);
    session("image lookup -a", in_lldb);
}

#[test]
fn llvm_dwarfdump_accepts_merged_and_split_entries() {
    let scratch = Scratch::new();
    Command::new(scenarios()).arg("dump").current_dir(scratch.root()).run().success();
    let files = fs::read_dir(scratch.root()).unwrap().map(|file| file.unwrap().path());
    let files: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|it| it == "elf")).collect();
    let verdict = tool("llvm-dwarfdump").arg("--verify").args(&files).run().success().text();
    assert!(!verdict.contains("warning"), "{verdict}");
    let dump = tool("llvm-dwarfdump").args(["--debug-info", "--debug-frame"]).args(&files).run();
    assert_eq!(dump.stdout.matches("DW_TAG_subprogram").count(), 299);
    assert_eq!(dump.stdout.matches(" FDE ").count(), 299);
}

#[test]
fn compaction_keeps_the_dwarf_of_mixed_compilers_intact() {
    let scratch = Scratch::new();
    let mut run = jitscope();
    run.args(["run", "--one-at-a-time"]);
    for number in 0..18_usize {
        let (compiler, version) = (["gcc", "clang"][number % 2], 4 + number / 2 % 2);
        let flags = format!(
            "-c -O2 -ffunction-sections -g -gdwarf-{version} -DNUMBER={number} -DBELOW={}",
            number.saturating_sub(1)
        );
        let flags: Vec<_> = flags.split(' ').collect();
        run.arg(scratch.build(compiler, &[input("chain.c")], &flags, &format!("{number}.o")));
    }
    let mut waiting = run.background();
    waiting.await_stdout("ready");
    let id = waiting.id().to_string();

    let entries = scratch.path("entries");
    jitscope().args(["inspect", "--pid", &id, "--extract"]).arg(&entries).run().success();
    let files: Vec<_> = fs::read_dir(entries).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 3, "sixteen merged, and two since");
    tool("llvm-dwarfdump").arg("--verify").args(&files).run().success();

    let in_gdb = gdb(&["bt -full"]).args(["--pid", &id]).run().success().text();
    let in_lldb = lldb(&["bt", "detach"]).args(["--attach-pid", &id]).run().success().text();
    for number in 1..17 {
        let depth = format!("={})", 17 - number);
        let frame = [&format!("link_{number} ("), &depth, "chain.c:21", &format!("own = {number}")];
        assert_in_order(&in_gdb, &frame);
        assert_in_order(&in_lldb, &[&format!("`link_{number}(depth{depth}"), "chain.c:21"]);
    }
}

#[test]
fn an_image_from_the_system_linker_is_debugged_beside_a_described_function() {
    let scratch = Scratch::new();
    let flags = ["-g", "-nostdlib", "-static", "-Wl,--entry=from_image,-Ttext-segment=0x20000000"];
    let image = scratch.build("gcc", &[input("image.c")], &flags, "image");
    let host = c_host(&scratch, &input("image_host.c"), Linkage::Shared, &[]);
    let text = in_gdb(&["b image.c:7", "run", "p twice", "bt"], &[&host, &image]);
    assert_in_order(&text, &["$1 = 42", "from_image (n=21)", "toy_0 (n=20)", "main"]);
    let text = in_lldb(&["b image.c:7", "run", "v twice", "bt"], &[&host, &image]);
    assert_in_order(&text, &["twice = 42", "from_image(n=21)", "toy_0(n=20)", "`main"]);

    // Nothing runs here, so the image need not be loaded.
    let when = jitscope_jit_runtime::AutoRegister::On;
    let _registration = jitscope_jit_runtime::register_elf(fs::read(image).unwrap(), when).unwrap();
    let mut frames = (0x2000_1000_u64..0x2000_1040).map(jitscope_jit_runtime::symbolize);
    let frames = frames.find(|frames| frames.len() == 2).expect("no inlined frame");
    let frames = format!("{}, {}", frames[0], frames[1]);
    assert_in_order(&frames, &["doubled at ", "image.c:2, from_image at ", "image.c:6"]);
}
