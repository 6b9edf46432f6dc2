//! Stands between a program's JIT engines and a debugger. This crate is internal to jitscope, and
//! any release may change it.
//!
//! [`JitProxy`] is a target over another target. It takes the engines' rendezvous itself, and tells
//! the debugger of entries by *synthetic stops*: a thread is reported to be at a rendezvous, and the
//! debugger's read of the descriptor is answered with an entry. The entries are either those that
//! the debugger would miss, or a few merged ones in place of all the engines' own.
//!
//! [`native`] shows the same merged entries to a gdb that traces the program itself.
//!
//! Each module knows only those below it:
//!
//! ```text
//! native           the server for the shim inside gdb
//! proxy            the trait, and the threads that are making synthetic stops
//! process          when one process's debugger must be told
//! hint, records    a missing switch; waiting for code that only a perf file will name
//! merge, replay    what it is told
//! announcer        how a synthetic stop looks
//! monitor          internal breakpoints, which find JIT engines and GPU runtimes
//! gpu              GPU code objects, and a second target that shows them
//! client, script   the debugger, and the script that runs inside it
//! burst            waiting for a busy engine
//! ```
#![forbid(unsafe_code)]
#![expect(missing_docs, reason = "the crate is internal")]

mod announcer;
pub mod burst;
mod client;
pub mod gpu;
mod hint;
mod loaded_files;
mod merge;
pub mod monitor;
pub mod native;
mod process;
mod proxy;
mod records;
mod replay;
pub mod script;
mod synthetic;

pub use self::client::{ClientConfig, JitMode};
pub use self::proxy::JitProxy;
