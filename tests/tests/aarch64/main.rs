//! Linking for AArch64, and running the result under qemu. `native` compares whole programs.

mod cross;
mod debugging;
mod relocations;
mod sessions;

use std::path::PathBuf;

use jitscope_tests::{Scratch, aarch64};

/// As [`Scratch::object`], for AArch64.
fn object(scratch: &Scratch, name: &str, text: &str, flags: &[&str]) -> PathBuf {
    scratch.write(name, text);
    let output = format!("{}.o", name.rsplit_once('.').unwrap().0);
    aarch64::build(scratch, "gcc", &[name], &[&["-g", "-c"], flags].concat(), &output)
}
