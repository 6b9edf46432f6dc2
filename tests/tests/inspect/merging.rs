//! `--merge`, many lookups at once, and the copy of a core whose entries are merged.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_inspect::repack::repack;
use jitscope_tests::{
    Background, Run, Scratch, assert_in_order, gdb, jitscope, lldb, python_tool, tool,
};

use crate::subjects::{self, dump_core, source, waiting_host};
use crate::{inspect, items};

const RELAY: &str = "int relay(int (*next)(int), int value) {
  int more = value + 1;
  return next(more);
}";

/// A program with `count` entries of `relay`, 128 bytes apart, of which two are on the stack.
fn many_entries(scratch: &Scratch, count: usize) -> (PathBuf, Background) {
    let flags = ["-c", "-g", "-fno-asynchronous-unwind-tables"];
    let object = scratch.build("gcc", &[scratch.write("relay.c", RELAY)], &flags, "relay.o");
    let program = scratch.build("gcc", &[source("many_entries.c")], &["-g"], "many_entries");
    let mut host = Command::new(&program).arg(object).arg(count.to_string()).background();
    host.await_stdout("waiting");
    (program, host)
}

fn addr2line(file: &Path, address: &str) -> String {
    tool("addr2line").arg("-fse").arg(file).arg(address).run().success().stdout.replace('\n', " ")
}

#[test]
fn a_merged_file_is_read_by_addr2line_and_gdb_and_names_what_it_lacks() {
    let scratch = Scratch::new();
    let (_, host) = many_entries(&scratch, 50);
    let merged = scratch.write("all.elf", "old");
    let mut command = jitscope();
    command.args(["inspect", "--pid", &host.id().to_string(), "--merge"]).arg(&merged);
    let outcome = command.run().success();
    assert_in_order(&outcome.stderr, &["warning: image 51 (entry 0x", "is left out: ", "ELF"]);
    assert_eq!(outcome.stdout, "");

    for address in ["0x40000000", "0x40001880"] {
        assert_eq!(addr2line(&merged, address), "relay relay.c:1 ");
    }
    let add = format!("add-symbol-file {}", merged.display());
    let text = gdb(&[&add, "info line *0x40001880", "break relay"]).run().success().text();
    assert_in_order(&text, &["Line 1 of", "starts at address 0x40001880", "(50 locations)"]);
}

#[test]
fn real_engines_are_merged_from_a_core() {
    let scratch = Scratch::new();
    let mut python = Command::new(python_tool("bin/python")).arg(source("engines.py")).background();
    let address = python.await_stdout("ready");
    let (core, merged) = (dump_core(&scratch, python.id()), scratch.path("all.elf"));
    let outcome = jitscope().arg("inspect").arg(&core).arg("--merge").arg(&merged).run().success();
    assert_eq!(outcome.stderr, "");
    assert_eq!(addr2line(&merged, &address), "llvmlite_triple triple.py:42 ");
    assert!(inspect(&[&merged]).to_string().contains("wasm_double"));
}

#[test]
fn a_merge_that_fails_leaves_everything_as_it_was() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let empty = waiting_host(&scratch, "wait");
    let (pid, first) = (empty.id().to_string(), fs::read(scratch.path("first")).unwrap());
    let full = waiting_host(&scratch, "append second wait");
    let count = || fs::read_dir(scratch.root()).unwrap().count();
    let before = count();
    for (script, message) in [
        (format!("--pid {pid} --merge first"), "no JIT code to merge"),
        ("first --merge ./first".to_owned(), "which is being read"),
        (format!("--pid {} --merge missing/out", full.id()), "cannot write missing/out"),
        (format!("--pid {} --merge first", full.id()), "File too large"),
    ] {
        let mut shell = tool("sh");
        shell.args(["-c", &format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" inspect {script}")]);
        let error =
            shell.arg(jitscope().get_program()).current_dir(scratch.root()).run().status(125);
        assert!(error.stderr.contains(message), "{}", error.stderr);
        assert!(fs::read(scratch.path("first")).unwrap() == first && count() == before, "{script}");
    }
}

#[test]
fn many_addresses_are_looked_up_from_arguments_and_from_standard_input() {
    let scratch = Scratch::new();
    subjects::jit_host(&scratch);
    let host = waiting_host(&scratch, "append first append second wait");
    let command = |words: &str| {
        let mut command = jitscope();
        command.current_dir(scratch.root()).arg("inspect").args(words.split(' '));
        command
    };
    let pid = format!("--pid {}", host.id());
    let answers = ["first+0x0", "0x10 is in no image", "second+0x7"];
    for list in ["20001000 0x10 0X21001007", "20001000,10 --lookup 21001007"] {
        assert_in_order(
            &command(&format!("--lookup {list} {pid}")).run().status(1).stdout,
            &answers,
        );
    }
    for dash in ["", " -"] {
        let mut asked = command(&format!("{pid} --lookup{dash}")).background();
        asked.send("\u{feff}20001000\r\n\n");
        asked.await_stdout("first+0x0");
        asked.send(" 0x21001007");
        assert_in_order(&asked.finish().success().stdout, &["first", "second+0x7"]);
    }
    let json = command(&format!("{pid} --json --lookup 20001000 21001007")).run().success().stdout;
    assert_eq!(json.lines().flat_map(serde_json::from_str::<serde_json::Value>).count(), 2);

    command(&format!("{pid} --merge all.elf")).run().success();
    assert_in_order(&command("--lookup 21001007 all.elf").run().success().stdout, &["second+0x7"]);
    for (words, message) in
        [("--lookup 10", "needs --pid"), ("all.elf --lookup 1 main", "\"main\" is not")]
    {
        assert!(command(words).run().status(125).stderr.contains(message), "{words}");
    }
}

#[test]
fn a_repacked_core_has_few_entries_and_the_same_backtrace() {
    let scratch = Scratch::new();
    let (program, host) = many_entries(&scratch, 40);
    let core = dump_core(&scratch, host.id());
    let file = File::options().append(true).open(&core).unwrap();
    file.set_len(file.metadata().unwrap().len() + (1 << 30)).unwrap();
    let moved = scratch.path("moved");
    let copy = scratch.path("copy");
    fs::rename(&program, &moved).unwrap();
    assert!(repack(&core, Some(&moved), Some(&File::create(&copy).unwrap())).unwrap().is_copied);
    fs::rename(&moved, &program).unwrap();

    assert_eq!(items(&inspect(&[&copy])["images"]).len(), 2);
    let [before, after] = [&core, &copy].map(|path| fs::metadata(path).unwrap());
    assert_eq!(before.modified().unwrap(), after.modified().unwrap());
    assert!(after.blocks() < 2 * before.blocks(), "the hole was filled");

    let frames = |text: String| -> Vec<String> {
        let frames = text.lines().filter(|line| line.contains('#') || line.contains("more = "));
        // lldb names a JIT module by the address of its image.
        let without_module = |line: &str| line.rsplit('`').next().unwrap().to_owned();
        frames.map(without_module).collect()
    };
    let in_gdb = |core: &Path| frames(gdb(&["bt full"]).arg(&program).arg(core).run().stdout);
    let in_lldb =
        |core: &Path| frames(lldb(&["bt"]).arg(&program).arg("-c").arg(core).run().stdout);
    for backtrace in [&in_gdb as &dyn Fn(&Path) -> _, &in_lldb] {
        let expected = backtrace(&core);
        assert_in_order(
            &expected.join("\n"),
            &["value=41) at", "relay.c:3", "value=40) at", "main"],
        );
        assert_eq!(backtrace(&copy), expected);
    }
}

#[test]
fn a_core_with_few_entries_is_not_copied() {
    let scratch = Scratch::new();
    let (_, host) = many_entries(&scratch, 5);
    let copy = File::create(scratch.path("copy")).unwrap();
    let repacked = repack(&dump_core(&scratch, host.id()), None, Some(&copy)).unwrap();
    assert!(!repacked.is_copied && repacked.perf.is_none());
    assert_eq!(copy.metadata().unwrap().len(), 0);
}
