//! What a debugger's script can say. Every part is optional.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    /// The question that this answers.
    pub(super) answers: Option<u64>,
    /// Whether the debugger is held up until the server has acted on this.
    pub(super) waits: bool,
    pub(super) breakpoints: Option<Breakpoints>,
    /// Where each of those that are for code has been set so far.
    pub(super) addresses: Option<Vec<Vec<u64>>>,
    pub(super) conditional: Option<Conditional>,
    /// The signals of which the user has said what is to be done, as a mask.
    pub(super) own_signals: Option<u64>,
    /// For each process that wanted it, whether gdb could load the synthetic library.
    pub(super) libraries: Option<Vec<(i32, bool)>>,
    pub(super) question: Option<Question>,
    pub(super) state: Option<DebuggerState>,
}

/// The breakpoints that have a condition, or are for one thread.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Conditional {
    At(Vec<u64>),
    /// lldb can only say whether there are any.
    Exist(bool),
}

/// What a gdb that has no remote target waits for an answer to.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    /// What the user has typed after `monitor`.
    Monitor(String),
    /// It has opened a core, and wants the path of a symbol file for the code that has no entries.
    Core { core: PathBuf, program: Option<PathBuf> },
    /// It has made a core of a process.
    Dumped(i32),
}

/// All of the debugger's breakpoints, as the user gave them.
#[derive(Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub(super) struct Breakpoints {
    /// As gdb's `break` takes them.
    pub(super) locations: Vec<String>,
    pub(super) functions: Vec<String>,
    /// Line 0 is any line of the file.
    pub(super) lines: Vec<(String, u64)>,
    /// Regular expressions for the names of functions.
    pub(super) patterns: Vec<String>,
    /// The modules of lldb's that have a breakpoint which was set by address.
    pub(super) modules: Vec<String>,
    /// Why the debugger must hear of every image at once, whatever these say.
    pub(super) unsure: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DebuggerState {
    /// Whether a breakpoint can be set without the server hearing of it in time.
    pub(super) must_be_asked: bool,
    /// Whether the user can give commands while the program runs.
    pub(crate) takes_commands: bool,
    /// Whether gdb has a watchpoint that a synthetic stop would upset.
    pub(crate) needs_true_stops: bool,
    /// Whether it has one that would point to freed symbols if an entry were replaced.
    pub(crate) holds_symbols: bool,
    /// Whether gdb had no plug-in for entries when the shim began to watch for one.
    pub(crate) began_without_reader: bool,
}
