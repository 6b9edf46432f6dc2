//! However a host is built, debuggers find the two symbols, or the self-check says why not.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jitscope_tests::{Run, Scratch, assert_in_order, cargo, jitscope_path, tool};

use crate::support::{BUILD_LIMIT, Outside, assert_debuggable, input};

/// The engine as a program and as both kinds of library.
fn engine(name: &str, profile: &str) -> Outside {
    let rest =
        format!("[lib]\ncrate-type = [\"staticlib\", \"cdylib\"]\n[profile.release]\n{profile}");
    let engine = Outside::new(name, &rest);
    engine.0.write("src/lib.rs", fs::read(input("engine.rs")).unwrap());
    engine.0.write(
        "src/main.rs",
        "#[path = \"lib.rs\"] mod engine; fn main() { engine::run_engine() }",
    );
    engine
}

fn build(engine: &Outside, arguments: &[&str]) {
    engine.cargo(arguments).run_within(BUILD_LIMIT).success();
}

#[track_caller]
fn assert_visible(program: &Path, argument: &Path, caller: &str) {
    assert_eq!(Command::new(program).arg(argument).run().success().text(), "visible\n");
    assert_debuggable(&[&program, &argument], "call_back", "script.toy", caller);
}

fn stripped(scratch: &Scratch, file: &Path, flags: &[&str]) -> PathBuf {
    let copy = scratch.path("stripped");
    tool("strip").args(flags).arg(file).arg("-o").arg(&copy).run().success();
    copy
}

fn loader(scratch: &Scratch) -> PathBuf {
    scratch.build("gcc", &[input("engine_loader.c")], &[], "loader")
}

/// Checks the program, the static library in a host that is not PIE, and the shared library.
fn assert_all_visible(engine: &Outside, folder: &str, name: &str) {
    let none = Path::new("");
    assert_visible(&engine.output(&format!("{folder}/{name}")), none, "run_engine");
    let sources = [input("engine_loader.c"), engine.output(&format!("{folder}/lib{name}.a"))];
    let flags = ["-DLINKED_IN", "-no-pie", "-fno-pie", "-Wl,--gc-sections"];
    assert_visible(&engine.0.build("gcc", &sources, &flags, "linked"), none, "run_engine");
    assert_visible(
        &loader(&engine.0),
        &engine.output(&format!("{folder}/lib{name}.so")),
        "run_engine",
    );
}

#[test]
fn debug_hosts_are_visible_and_compile_no_linker() {
    let engine = engine("in_debug", "");
    build(&engine, &["build"]);
    assert_all_visible(&engine, "debug", "in_debug");

    let tree = engine.cargo(&["tree", "--prefix=none"]).run().success().stdout;
    let ours = tree.lines().filter_map(|line| line.split(' ').next()?.strip_prefix("jitscope"));
    assert_eq!(ours.collect::<Vec<_>>(), ["-jit-runtime", "-debug-object"]);
}

#[test]
fn fat_lto_hosts_are_visible() {
    let engine = engine("with_lto", "lto = \"fat\"\ncodegen-units = 1");
    build(&engine, &["build", "--release"]);
    assert_all_visible(&engine, "release", "with_lto");
}

#[test]
fn release_hosts_are_visible_until_stripped_and_the_self_checks_advice_mends_that() {
    let engine = engine("in_release", "");
    build(&engine, &["build", "--release"]);
    assert_all_visible(&engine, "release", "in_release");
    let (scratch, program) = (&engine.0, engine.output("release/in_release"));
    let flags_in = |advice: &str, prefix: &str| -> Vec<String> {
        assert_in_order(advice, &["debuggers will not see", "/stripped has lost the symbols"]);
        let words = advice.split_whitespace().filter(|word| word.starts_with(prefix));
        words.map(|word| word.trim_end_matches([',', '`']).to_owned()).collect()
    };

    let advice = Command::new(stripped(scratch, &program, &[])).run().success().text();
    let flags = format!("-Clink-args={}", flags_in(&advice, "-Wl,").join(" "));
    build(&engine, &["rustc", "--release", "--bin=in_release", "--", &flags]);
    assert_visible(&stripped(scratch, &program, &[]), Path::new(""), "__libc_start");

    let (loader, library) = (loader(scratch), engine.output("release/libin_release.so"));
    let advice = Command::new(&loader).arg(stripped(scratch, &library, &[])).run().success().text();
    let flags = flags_in(&advice, "--keep-symbol");
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    assert_visible(&loader, &stripped(scratch, &library, &flags), "main");
}

#[test]
fn the_stripped_command_is_visible() {
    let scratch = Scratch::new();
    let command = stripped(&scratch, jitscope_path(), &[]);
    let main = scratch.write("main.c", "long scaled(long); int main(void) { return scaled(0); }");
    let library = scratch.build("gcc", &[input("library.c")], &["-c", "-g"], "library.o");
    assert_debuggable(&[&command, &"run", &main, &library], "scaled", "library.c", "main");
}

#[test]
fn every_published_crate_packages() {
    let scratch = Scratch::new();
    // Verifying would compile the dependencies once more for each crate.
    let mut package = cargo();
    package.args(["package", "--workspace", "--exclude=jitscope-tests", "--no-verify"]);
    package.args(["--allow-dirty", "--locked", "--target-dir"]).arg(scratch.root());
    package.run_within(BUILD_LIMIT).success();
    let archive =
        scratch.path(concat!("package/jitscope-capi-", env!("CARGO_PKG_VERSION"), ".crate"));
    let files = tool("tar").arg("-tf").arg(archive).run().success().stdout;
    assert_in_order(&files, &["build.rs", "include/jitscope.h", "install", "jitscope.pc.in"]);
}
