//! `jitscope inspect`, and the debug server's readers of JIT code and GPU code objects.

mod accelerators;
mod containers;
mod cuda_core;
mod cuda_core_recorded;
mod cuda_core_served;
mod files;
mod jvm;
mod machines;
mod merging;
mod packets;
mod perf;
mod processes;
mod registered_frames;
mod rescue;
mod server;
mod subjects;
mod unprivileged;
mod watch;

use std::ffi::OsStr;

use jitscope_tests::{Run, jitscope};
use serde_json::Value;

/// The output of a successful `jitscope inspect --json ARGUMENTS`.
#[track_caller]
fn inspect(arguments: &[&dyn AsRef<OsStr>]) -> Value {
    let outcome = jitscope().args(["inspect", "--json"]).args(arguments).run().success();
    assert_eq!(outcome.stderr, "");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no array"))
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

#[track_caller]
fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The functions of every image in a listing.
fn functions(listing: &Value) -> impl Iterator<Item = &Value> {
    items(&listing["images"]).iter().flat_map(|image| items(&image["functions"]))
}

/// The function called `symbol` in an image.
#[track_caller]
fn function<'a>(image: &'a Value, symbol: &str) -> &'a Value {
    let found = items(&image["functions"]).iter().find(|function| function["symbol"] == symbol);
    found.unwrap_or_else(|| panic!("{symbol} is not in {image}"))
}
