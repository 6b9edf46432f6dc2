//! AArch64 programs on this machine: cross compilers, qemu, and the command built for that CPU.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::tools::built_program;
use crate::{Scratch, built, jitscope, tool};

/// Where Debian's cross packages put the target's libraries.
pub const SYSROOT: &str = "/usr/aarch64-linux-gnu";

/// Every extension, with pointer authentication by a cipher that is quick to emulate.
const CPU: &str = "max,pauth-impdef=on";

/// The debug build of the command for AArch64. `JITSCOPE_AARCH64` names another build, such as the
/// release one, which is quicker to emulate.
pub fn jitscope_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| match std::env::var_os("JITSCOPE_AARCH64") {
        Some(path) => path.into(),
        None => built_program("cross/aarch64-unknown-linux-gnu/debug/jitscope"),
    })
}

/// `libjitscope.a` for AArch64.
pub fn c_library() -> PathBuf {
    built("cross/aarch64-unknown-linux-gnu/debug/libjitscope.a")
}

/// qemu, about to be given its own options, and then a program.
pub fn qemu() -> Command {
    let mut qemu = tool("qemu-aarch64");
    qemu.args(["-L", SYSROOT, "-cpu", CPU]).env_remove("RUST_LOG");
    qemu
}

/// `jitscope run` on AArch64, with its own local executor. It can start no other AArch64 program.
pub fn run_locally() -> Command {
    let mut command = qemu();
    command.arg(jitscope_path()).args(["run", "--sysroot", SYSROOT]);
    command
}

/// A shell command for an AArch64 executor on its standard streams. `options` are qemu's.
pub fn executor(options: &str) -> String {
    let binary = jitscope_path().display();
    format!("exec qemu-aarch64 -L {SYSROOT} -cpu {CPU} {options} '{binary}' executor --stdio")
}

/// This machine's `jitscope run`, with that [`executor`].
pub fn run_remotely(options: &str) -> Command {
    let mut command = jitscope();
    command.args(["run", "--sysroot", SYSROOT, "--executor"]);
    command.arg(format!("exec:{}", executor(options)));
    command
}

/// As [`Scratch::build`], with the AArch64 counterpart of `gcc`, `g++`, `clang` or `clang++`.
#[track_caller]
pub fn build(
    scratch: &Scratch,
    compiler: &str,
    sources: &[impl AsRef<OsStr>],
    flags: &[&str],
    output: &str,
) -> PathBuf {
    match compiler.starts_with("clang") {
        true => {
            let flags = [&["--target=aarch64-linux-gnu"], flags].concat();
            scratch.build(compiler, sources, &flags, output)
        }
        false => scratch.build(&format!("aarch64-linux-gnu-{compiler}"), sources, flags, output),
    }
}
