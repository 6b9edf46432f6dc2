//! Sessions that link ELF objects and run them in an executor.
//!
//! `input` finds and reads files, and `session` has `jitscope-linker` turn them into images, carries
//! those to the executor and remembers what is loaded there.
//!
//! **This crate is internal to jitscope**, and any release may change it. Depend on `jitscope`.
//! That re-exports these types, so what only the command needs is a function here and not a method.

#![forbid(unsafe_code)]

mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod input;
mod session;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, ErrorKind, missing_requirements};
pub use input::{Input, Platform, ld};
#[doc(inline)]
pub use jitscope_debug_object::{Frame, Machine};
#[doc(inline)]
pub use jitscope_linker::plan::DebugInfo;
pub use session::{
    Definition, HandlerResult, Link, Module, Namespace, ProgramOptions, Session, Statistics,
    machine_of, open,
};

/// Nothing panics under a lock here, and no caller's code runs under one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
