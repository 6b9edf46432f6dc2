//! A JIT linker for ELF objects, and sessions that run them in an executor.
//!
//! Use it through the `jitscope` crate, which supplies executors. Inside, `input` recognises
//! files, `link` turns them into an image without touching any process, and `session` carries
//! images to the executor and remembers what is loaded there.

#![forbid(unsafe_code)]

mod error;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod input;
mod link;
mod names;
mod parallel;
mod session;

pub use error::{Error, ErrorKind};
pub use input::Input;
pub use link::DebugInfo;
#[doc(hidden)]
pub use session::open;
pub use session::{Link, Module, Namespace, Session, Statistics};
