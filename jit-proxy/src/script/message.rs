//! What a debugger's script can say. Every part is optional.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    /// The question that this answers.
    pub(super) answers: Option<u64>,
    /// Whether the debugger is held up until the server has acted on this.
    pub(super) waits: bool,
    pub(super) breakpoints: Option<Breakpoints>,
    pub(super) launch: Option<LaunchSettings>,
    /// Whether the debugger reads the keyboard, though the program may be running.
    pub(super) keyboard: Option<bool>,
}

/// All of the debugger's breakpoints.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Breakpoints {
    /// As gdb's `break` takes them.
    pub(super) locations: Vec<String>,
    pub(super) functions: Vec<String>,
    pub(super) files: Vec<String>,
    /// Where they have been set so far.
    pub(super) addresses: Vec<u64>,
    /// Whether there is one that these do not describe.
    pub(super) unsure: bool,
    /// Whether one can be set without the server hearing of it in time.
    pub(super) must_be_asked: bool,
}

/// What gdb would use to run a program itself. Its packets carry only some of this.
#[derive(Deserialize)]
pub struct LaunchSettings {
    pub program: Bytes,
    pub directory: Bytes,
    /// For the shell, with their quotes and redirections. Like the next two, they are missing if
    /// gdb's Python cannot decode them.
    pub arguments: Option<Bytes>,
    pub wrapper: Option<Bytes>,
    /// Empty for the debugger's own.
    pub terminal: Option<Bytes>,
}

/// JSON's strings cannot hold every path, so these come as lists of numbers.
#[derive(Deserialize)]
pub struct Bytes(Vec<u8>);

impl Bytes {
    /// `None` if there are none.
    pub fn text(self) -> Option<OsString> {
        (!self.0.is_empty()).then(|| OsString::from_vec(self.0))
    }
}
