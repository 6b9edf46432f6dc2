//! Where the programs and files that tests use are.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file under `tests/fixtures`.
pub fn fixture(name: &str) -> PathBuf {
    workspace().join("tests/fixtures").join(name)
}

/// A command for an installed tool, preferring the newest of Debian's versioned names
/// (`lldb-22`). A missing tool fails the test.
pub fn tool(name: &str) -> Command {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let is_llvm = ["clang", "lld", "llvm"].iter().any(|family| name.starts_with(family));
    let versions = (14..=40).rev().filter(|_| is_llvm).map(|version| format!("{name}-{version}"));
    let found = versions.chain([name.to_owned()]).find_map(|name| {
        folders.iter().map(|folder| folder.join(&name)).find(|path| path.is_file())
    });
    Command::new(found.unwrap_or_else(|| panic!("{name} is not installed; run scripts/test")))
}

/// A path in the environment that `scripts/install-python-tools` makes.
pub fn python_tool(path: &str) -> PathBuf {
    let path = workspace().join("target/python").join(path);
    assert!(path.exists(), "{} is missing; run scripts/install-python-tools", path.display());
    path
}

/// Cargo, as it would be run by hand in the root of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(workspace());
    // Cargo describes the running test in these, and build scripts that watch them would rerun.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// A file under `target` that `scripts/build-for-tests` makes. A missing one fails the test.
pub fn built(name: &str) -> PathBuf {
    let path = workspace().join("target").join(name);
    assert!(path.exists(), "{} is missing; run scripts/build-for-tests", path.display());
    path
}

/// As [`built`], for a program that must be newer than its sources. A plain `cargo test` does not
/// build it, and would otherwise try the code as it was.
pub(crate) fn built_program(name: &str) -> PathBuf {
    let program = built(name);
    // After `scripts/test` has built it, an edit is meant for the next run.
    if env::var_os("TESTS_JUST_BUILT").is_some() {
        return program;
    }
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let rule = fs::read_to_string(program.with_extension("d")).unwrap();
    let mut sources = rule.split_whitespace().skip(1).map(Path::new);
    if let Some(source) = sources.find(|source| modified(source) > modified(&program)) {
        panic!("{name} is older than {}; run scripts/build-for-tests", source.display());
    }
    program
}

/// The `jitscope` binary. `JITSCOPE_TEST_COMMAND` names another build.
pub fn jitscope_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| match env::var_os("JITSCOPE_TEST_COMMAND") {
        Some(path) => path.into(),
        None => built_program("debug/jitscope"),
    })
}

/// A command for the `jitscope` binary.
pub fn jitscope() -> Command {
    let mut command = Command::new(jitscope_path());
    command.env_remove("RUST_LOG");
    command
}
