//! Sessions that link ELF objects and run them in an executor.
//!
//! Use it through the `jitscope` crate, which supplies executors. Inside, `input` finds and reads
//! files, and `session` has `jitscope-linker` turn them into images, carries those to the executor
//! and remembers what is loaded there.

#![forbid(unsafe_code)]

mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod session;

pub use error::{Error, ErrorKind};
pub use input::{Input, Platform};
#[doc(inline)]
pub use jitscope_debug_object::Machine;
#[doc(inline)]
pub use jitscope_linker::DebugInfo;
#[doc(hidden)]
pub use jitscope_linker::input::Redirects;
pub use session::{Definition, Link, Module, Namespace, Session, Statistics};
#[doc(hidden)]
pub use session::{machine_of, open, open_for};
