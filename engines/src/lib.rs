//! The JIT engines that jitscope knows. This crate is internal to jitscope, and any release may
//! change it.
//!
//! Most engines describe their code only when a switch asks them to. A traced process that has just
//! executed one is made to execute it again, with the switch. So it does not matter how the user or
//! an editor named the program, or how many scripts and launchers came before it.
//!
//! Each module knows only those below it:
//!
//! ```text
//! launches, hint, signals   setting switches; naming a missing one; the signals of normal work
//! table                     a row for each engine
//! engine                    what a row says
//! preload                   a script that an engine loads first
//! leftovers, reexec         the files that a switch makes; executing a program again
//! invocation, shebang       a program with its arguments and environment; a script's interpreter
//! options                   what the user has given an engine
//! ```
#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "the crate is internal")]

mod arch;
mod engine;
mod hint;
mod invocation;
mod launches;
mod leftovers;
mod options;
mod preload;
mod reexec;
pub mod shebang;
mod signals;
mod table;

pub use self::hint::missing_switches;
pub use self::launches::{Exec, Launches, PROGRAM_VARIABLE, sets_switches};
pub use self::signals::{Taken, is_routine};
