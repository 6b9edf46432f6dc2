//! Where the programs and files that tests use are.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use once_cell::sync::Lazy;

use crate::Run;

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

/// Cargo, in the root of the checkout.
pub fn cargo() -> Command {
    as_a_user(env!("CARGO"))
}

/// `program`, which builds something, as it would be run by hand in the root of the checkout.
pub(crate) fn as_a_user(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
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

/// Options that make `cargo build` choose the features that `cargo test --workspace` does, so that
/// it compiles no library a second time. Any test target brings in those of the dev-dependencies,
/// and this one is the cheapest.
pub const AS_FOR_TESTS: [&str; 2] = ["--workspace", "--test=golden"];

/// The `jitscope` binary, freshly built. Cargo hands a binary only to its own package's tests.
/// Where there is no Cargo, `JITSCOPE_TEST_COMMAND` names it.
pub fn jitscope_path() -> &'static Path {
    // A failure is kept too, or every test would build again.
    static BUILT: Lazy<Result<PathBuf, String>> = Lazy::new(|| {
        if let Some(path) = env::var_os("JITSCOPE_TEST_COMMAND") {
            return Ok(path.into());
        }
        let build = cargo()
            .args(["build", "--bin=jitscope", "--message-format=json-render-diagnostics"])
            .args(AS_FOR_TESTS)
            .run_within(Duration::from_secs(900));
        let messages = build.stdout.lines().filter_map(|line| serde_json::from_str(line).ok());
        let mut executables = messages.filter_map(|message: serde_json::Value| {
            message["executable"].as_str().map(PathBuf::from)
        });
        executables
            .find(|path| path.ends_with("jitscope"))
            .filter(|_| build.status == 0)
            .ok_or(build.stderr)
    });
    BUILT.as_ref().unwrap_or_else(|messages| panic!("jitscope does not build:\n{messages}"))
}

/// A command for the `jitscope` binary.
pub fn jitscope() -> Command {
    let mut command = Command::new(jitscope_path());
    command.env_remove("RUST_LOG");
    command
}
