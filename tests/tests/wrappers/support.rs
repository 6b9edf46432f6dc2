//! A small engine to debug, and the same session with and without the wrapper.

use std::fs;
use std::process::Command;

pub use jitscope_tests::wrapped;
use jitscope_tests::{Run, Scratch, assert_in_order, fixture, tool};

/// A folder with `engine`, which `tests/fixtures/wrappers/engine.c` explains.
pub struct Engine(pub Scratch);

impl Engine {
    pub fn build() -> Self {
        Self::build_with(&[])
    }

    pub fn build_with(flags: &[&str]) -> Self {
        Self::new("mNNN.c", &fs::read_to_string(fixture("wrappers/module.c")).unwrap(), flags)
    }

    /// One whose modules are made from `source`.
    pub fn of(name: &str, source: &str) -> Self {
        Self::new(name, source, &[])
    }

    fn new(name: &str, module: &str, flags: &[&str]) -> Self {
        let scratch = Scratch::new();
        let object = scratch.object(name, module, &["-fno-asynchronous-unwind-tables"]);
        let paths = [
            ("MODULE", object),
            ("LIBRARY", scratch.path("second.so")),
            ("GATE", scratch.path("gate")),
        ];
        let paths = paths.map(|(name, path)| format!("-D{name}={path:?}"));
        let flags = [&paths.each_ref().map(String::as_str)[..], &["-g"], flags].concat();
        let source = [fixture("wrappers/engine.c")];
        scratch.build("gcc", &source, &flags, "engine");
        let library = [&flags[..], &["-DSECOND", "-shared", "-fPIC", "-Wl,-Bsymbolic"]].concat();
        scratch.build("gcc", &source, &library, "second.so");
        tool("mkfifo").arg(scratch.path("gate")).run().success();
        Self(scratch)
    }

    /// Lets the engine past a `wait`, once it has got there.
    pub fn open_gate(&self) {
        tool("sh").args(["-c", ": > gate"]).current_dir(self.0.root()).run().success();
    }

    pub fn gdb(&self, commands: &[&str], orders: &str) -> Command {
        let mut gdb = jitscope_tests::gdb(commands);
        gdb.current_dir(self.0.root()).args(["--args", "./engine"]).args(orders.split_whitespace());
        gdb
    }

    pub fn lldb(&self, commands: &[&str], orders: &str) -> Command {
        let mut lldb = jitscope_tests::lldb(commands);
        lldb.args(["-k", "thread backtrace -c 3", "-k", "quit"]);
        lldb.current_dir(self.0.root()).args(["--", "./engine"]).args(orders.split_whitespace());
        lldb
    }
}

/// Fails the test unless the wrapper changes nothing that the session shows, and that has `pieces`.
#[track_caller]
pub fn assert_same(mut plain: Command, pieces: &[&str]) {
    let mut ours = wrapped(&plain);
    // The size of the environment decides where the stack is, and so what unset variables hold.
    plain.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (ours, theirs) = (ours.run(), plain.run());
    let (shown, expected) = (settled(&ours.stdout), settled(&theirs.stdout));
    let differs = shown.lines().zip(expected.lines()).find(|(ours, theirs)| ours != theirs);
    assert!(
        shown == expected,
        "{differs:#?}\nwrapped:\n{shown}{}\nplain:\n{expected}{}",
        ours.stderr,
        theirs.stderr
    );
    assert_eq!(ours.status, theirs.status, "{}", ours.text());
    assert!(!ours.stderr.contains("Python Exception"), "{}", ours.stderr);
    assert_in_order(&ours.stdout, pieces);
}

/// Without what differs from run to run, or between any server and none.
pub fn settled(transcript: &str) -> String {
    let noise = [
        "[Thread debugging",
        "Using host libthread_db",
        "[Switching to",
        "[New ",
        "[Attaching after",
        "(lldb) command source",
        // lldb prints these from another thread, whenever that gets to them.
        "added to breakpoint",
        " launched: ",
        " resuming",
        " stopped and restarted: ",
    ];
    let lines = transcript.lines().filter(|line| !noise.iter().any(|it| line.contains(it)));
    // lldb-server 19 and earlier describe a fault so.
    lines
        .map(|line| without_numbers(line.trim_end()).replace("address: ", "address=") + "\n")
        .collect()
}

/// Where the stack and mappings start, above the program and its heap.
const HIGH: u64 = if cfg!(target_arch = "aarch64") { 0xff << 40 } else { 0x7f << 40 };

/// Blanks process ids, and the addresses that depend on the environment or on who made the entry.
fn without_numbers(line: &str) -> String {
    let mut last = "";
    let words = line.split_inclusive(|it: char| !it.is_ascii_alphanumeric()).map(|word| {
        let before = std::mem::replace(&mut last, word);
        let number = word.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        let address = number.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
        // lldb numbers a location anew when its code moves to another entry.
        let is_location = before.ends_with('.') && line.contains("stop reason = breakpoint");
        let is_id = ["rocess ", "LWP ", "JIT(", "memory@"].iter().any(|it| before.ends_with(it));
        let varies = is_location || is_id || address >= Some(HIGH);
        if varies { word.replacen(number, "#", 1) } else { word.to_owned() }
    });
    words.collect()
}

/// How many entries gdb's `maint info jit` has listed.
pub fn entries_listed(transcript: &str) -> usize {
    let is_entry = |line: &&str| {
        let words: Vec<_> = line.split_whitespace().collect();
        words.len() == 3 && words[..2].iter().all(|word| word.starts_with("0x"))
    };
    transcript.lines().filter(is_entry).count()
}
