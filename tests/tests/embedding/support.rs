//! Building hosts as a user would: against the installed C library, or in a crate of their own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use jitscope_tests::{
    Run, Scratch, assert_in_order, built, cargo, fixture, gdb, jitscope_path, lldb, tool, workspace,
};

pub const BUILD_LIMIT: Duration = Duration::from_secs(1200);

/// Where the builds of [`Outside`] crates are kept between runs.
fn outside_target() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("embedding/target")
}

pub fn input(name: &str) -> PathBuf {
    fixture("embedding").join(name)
}

/// The folder with the installed libraries.
pub fn libraries() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| built("for-tests/lib"))
}

#[derive(Clone, Copy)]
pub enum Linkage {
    Shared,
    Static,
}

/// Builds a C or C++ host with the flags that pkg-config gives.
pub fn c_host(scratch: &Scratch, source: &Path, linkage: Linkage, extra: &[&str]) -> PathBuf {
    let mut query = tool("pkg-config");
    query.env("PKG_CONFIG_PATH", libraries().join("pkgconfig"));
    let flags = query.args(["--cflags", "--libs", "--static", "jitscope"]).run().success().stdout;
    let flags = match linkage {
        Linkage::Shared => format!("{flags} -Wl,-rpath,{}", libraries().display()),
        Linkage::Static => flags.replace("-ljitscope", "-l:libjitscope.a -Wl,--gc-sections"),
    };
    let mut all = vec!["-g", "-Wall", "-Werror"];
    all.extend(extra.iter().copied().chain(flags.split_whitespace()));
    let compiler = if source.extension().unwrap() == "cpp" { "g++" } else { "gcc" };
    scratch.build(compiler, &[source], &all, "host")
}

/// Builds a Rust host against `crates`, as the build whose messages are in `artifacts` made them.
pub fn rust_host(scratch: &Scratch, source: &str, artifacts: &str, crates: &[&str]) -> PathBuf {
    let messages = fs::read_to_string(built("for-tests").join(artifacts)).unwrap();
    let library = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let (name, file) = (message["target"]["name"].as_str()?, message["filenames"][0].as_str()?);
        (crates.contains(&name) && file.ends_with(".rlib"))
            .then(|| format!("--extern={name}={file}"))
    };
    let mut rustc = env::var_os("RUSTC").map_or_else(|| tool("rustc"), Command::new);
    rustc.args(["--edition=2024", "--deny=warnings", "-Cstrip=debuginfo"]);
    rustc.args(messages.lines().filter_map(library));
    rustc.arg(format!("-Ldependency={}", built("debug/deps").display()));
    let program = scratch.path("block");
    rustc.arg(scratch.write("block.rs", source)).arg("-o").arg(&program).run().success();
    program
}

/// The blocks of code in one language on a page of docs/guide.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(workspace().join(format!("docs/guide/{page}.md"))).unwrap();
    let blocks = page.split("```").skip(1).step_by(2);
    let code = |block: &str| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned());
    blocks.filter_map(code).collect()
}

/// CMake, about to set up `build` for the project in `source`, with the installed library.
pub fn cmake(source: &Path, build: &Path) -> Command {
    let mut cmake = tool("cmake");
    cmake.arg("-S").arg(source).arg("-B").arg(build).env("CMAKE_PREFIX_PATH", built("for-tests"));
    cmake
}

#[track_caller]
pub fn cmake_build(build: &Path, target: &str) {
    tool("cmake")
        .arg("--build")
        .arg(build)
        .args(["--target", target])
        .run_within(BUILD_LIMIT)
        .success();
}

/// `scenarios.c`, built.
pub fn scenarios() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| built("for-tests/scenarios"))
}

/// Whether libgcc keeps unwind tables in a list, as it did up to version 12.
pub fn libgcc_has_list() -> bool {
    let version = tool("gcc").arg("-dumpversion").run().success().stdout;
    version.split(['.', '\n']).next().unwrap().parse::<u32>().unwrap() < 13
}

/// Runs a host that prints a number of unwind tables.
pub fn tables_of(host: &mut Command) -> u32 {
    let output = host.run().success().text();
    output.trim().strip_prefix("tables ").and_then(|count| count.parse().ok()).expect(&output)
}

/// Puts the `jitscope` command on the host's `PATH`.
pub fn with_jitscope(host: &mut Command) -> &mut Command {
    host.env("PATH", jitscope_path().parent().unwrap())
}

/// A crate outside the checkout that depends on one of ours.
pub struct Outside(pub Scratch);

impl Outside {
    /// `rest` goes after the dependencies in the manifest.
    pub fn new(name: &str, rest: &str) -> Self {
        let scratch = Scratch::new();
        let manifest = format!(
            r#"package = {{ name = "{name}", edition = "2024" }}
            [profile.dev]
            debug = false
            # Only our crates need optimising to show what the optimiser does to them.
            [profile.release.package]
            "*".opt-level = 0
            jitscope-jit-runtime.opt-level = 3
            [dependencies]
            libc = "0.2"
            jitscope-jit-runtime.path = {:?}
            {rest}"#,
            workspace().join("jit-runtime"),
        );
        scratch.write("Cargo.toml", manifest);
        fs::copy(workspace().join("Cargo.lock"), scratch.path("Cargo.lock")).unwrap();
        Self(scratch)
    }

    pub fn cargo(&self, arguments: &[&str]) -> Command {
        let mut command = cargo();
        command.current_dir(self.0.root()).env("CARGO_TARGET_DIR", outside_target());
        command.arg("--offline").args(arguments);
        command
    }

    pub fn output(&self, path: &str) -> PathBuf {
        outside_target().join(path)
    }
}

pub fn in_gdb(commands: &[&str], program: &[&dyn AsRef<OsStr>]) -> String {
    // With this, glibc overwrites what gdb frees, so that a use of it shows.
    gdb(commands).env("MALLOC_PERTURB_", "165").arg("--args").args(program).run().success().text()
}

pub fn in_lldb(commands: &[&str], program: &[&dyn AsRef<OsStr>]) -> String {
    lldb(commands).arg("--").args(program).run().success().text()
}

/// Both debuggers stop at `function`, on line 2 of `file`, and find `caller` above it.
#[track_caller]
pub fn assert_debuggable(program: &[&dyn AsRef<OsStr>], function: &str, file: &str, caller: &str) {
    let (stop, line) = (format!("b {function}"), format!("{file}:2"));
    let text = in_gdb(&[&stop, "run", "bt"], program);
    assert_in_order(&text, &[&format!("#0  {function} ("), &line, "#1 ", caller]);
    let text = in_lldb(&[&stop, "run", "bt"], program);
    assert_in_order(&text, &["(lldb) bt", &format!("`{function}"), &line, "frame #1", caller]);
}

/// A gdb command that writes each entry on the list to a file in `folder`.
pub fn dump_entries(folder: &Path) -> String {
    format!(
        "python [open({folder:?} + f'/{{start}}.elf', 'wb').write(gdb.selected_inferior()\
         .read_memory(int(start, 16), int(size))) for _, start, size in \
         map(str.split, gdb.execute('maint info jit', to_string=True).splitlines()[1:])]"
    )
}

/// The files that [`dump_entries`] wrote.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "elf")).collect()
}

#[track_caller]
pub fn assert_verified(files: &[impl AsRef<OsStr>]) {
    let verdict = tool("llvm-dwarfdump").arg("--verify").args(files).run().success().text();
    assert!(verdict.contains("No errors") && !verdict.contains("warning"), "{verdict}");
}
