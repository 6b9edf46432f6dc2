//! Builds the engine and its modules, which `tests/fixtures/differential/engine.c` explains.

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use jitscope_tests::{Run, Scratch, fixture, tool};

/// How many places there are for a module. Two modules are linked for each.
const PLACES: usize = 110;
const PAGE: usize = 1 << 16;
const FIRST_PLACE: usize = 0x3000_0000;

/// The modules that the engine's orders use.
pub const MODULES: Range<usize> = 0..2 * PLACES;
/// Modules with a place of their own, for the debugger to load by a call.
pub const SPARE_MODULES: Range<usize> = MODULES.end..MODULES.end + 4;

/// The other module that is linked for the same address. It has another language or layout.
pub fn rival(module: usize) -> usize {
    (module + PLACES) % MODULES.end
}

/// What a module is compiled from: one of three languages, with one of three layouts of `Row`.
#[derive(Clone, Copy)]
pub struct Source {
    extension: &'static str,
    layout: usize,
}

impl Source {
    const COUNT: usize = 9;

    pub fn of(module: usize) -> Self {
        Self { extension: ["c", "cpp", "rs"][module % 3], layout: module / 3 % 3 }
    }

    /// Whether other modules have a file of the same name.
    pub fn shares_name(self) -> bool {
        self.layout == 2
    }

    pub fn file(self, number: &str) -> String {
        let stem = if self.shares_name() { "same".to_owned() } else { format!("m{number}") };
        format!("{stem}.{}", self.extension)
    }

    /// The line that ends in this comment.
    pub fn line(self, comment: &str) -> usize {
        self.text().lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() + 1
    }

    fn text(self) -> String {
        fs::read_to_string(source(&format!("module.{}", self.extension))).unwrap()
    }

    /// A relocatable object with `NNN` for its number.
    fn compile(self, scratch: &Scratch) -> Vec<u8> {
        let file = self.file("NNN");
        scratch.write(&file, self.text());
        let mut compiler;
        if self.extension == "rs" {
            compiler = env::var_os("RUSTC").map_or_else(|| tool("rustc"), Command::new);
            compiler.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "-Cpanic=abort"]);
            compiler.args(["-Cdebug-assertions=no", "-Crelocation-model=static"]);
            compiler.args(["-Cforce-unwind-tables=no", "-Cforce-frame-pointers=yes"]);
            compiler.arg(format!("--cfg=layout=\"{}\"", self.layout));
        } else {
            compiler = tool("gcc");
            compiler.args(["-c", "-fno-pic", "-fno-exceptions", "-fno-stack-protector"]);
            compiler.args(["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]);
            compiler.arg(format!("-DLAYOUT={}", self.layout));
        }
        compiler
            .current_dir(scratch.root())
            .args(["-g", &file, "-o", "compiled.o"])
            .run()
            .success();
        let flags = ["-r", "--force-group-allocation", "compiled.o"];
        fs::read(link(scratch, &flags, "template.o")).unwrap()
    }
}

pub fn source(name: &str) -> PathBuf {
    fixture("differential").join(name)
}

/// A folder with the engine, its libraries and its modules.
pub fn build() -> Scratch {
    let scratch = Scratch::new();
    let page = format!("-DPAGE={PAGE}");
    let turns = scratch.build("gcc", &[source("turns.c")], &["-c"], "turns.o");
    let sources = [source("engine.c"), source("registry.c"), turns];
    scratch.build("gcc", &sources, &["-g", "-pthread", "-Wl,-z,now", &page], "engine");
    let library = ["-g", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-DSECOND", &page];
    scratch.build("gcc", &[source("registry.c")], &library, "second.so");
    scratch.build("gcc", &[source("plain.c")], &library, "plain.so");
    scratch.build("g++", &[source("throwing.cpp")], &library, "throwing.so");

    let templates: Vec<_> = (0..Source::COUNT).map(|it| Source::of(it).compile(&scratch)).collect();
    for module in MODULES.chain(SPARE_MODULES) {
        let number = format!("{module:03}");
        let object = format!("m{number}.o");
        let source = Source::of(module);
        scratch.write(&source.file(&number), numbered(source.text().as_bytes(), &number));
        scratch.write(&object, numbered(&templates[module % Source::COUNT], &number));
        let place = if MODULES.contains(&module) { module % PLACES } else { module };
        let address = format!("-Ttext={:#x}", FIRST_PLACE + place * PAGE);
        let flags = ["-N", &address, &format!("--entry=run_{number}"), &object];
        link(&scratch, &flags, &format!("m{number}.elf"));
    }
    scratch
}

fn link(scratch: &Scratch, flags: &[&str], output: &str) -> PathBuf {
    scratch.build("ld", &["-T".into(), source("module.ld")], flags, output)
}

fn numbered(template: &[u8], number: &str) -> Vec<u8> {
    let mut object = template.to_vec();
    for at in 0..object.len() {
        if object[at..].starts_with(b"NNN") {
            object[at..at + 3].copy_from_slice(number.as_bytes());
        }
    }
    object
}
