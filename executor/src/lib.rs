//! Holds and runs the code that a jitscope controller links.
//!
//! An executor answers the requests of `jitscope-rpc-schema`: it reserves memory, finds host
//! symbols, installs finished links and calls into them. It knows nothing of object files.
//!
//! Use it through the `jitscope` crate. It has no interface of its own.

#[allow(unsafe_code)]
mod arch;
mod built_in;
mod bystanders;
#[allow(unsafe_code)]
#[doc(hidden)]
pub mod crash;
mod error;
#[allow(unsafe_code)]
mod executor;
mod interpose;
mod junction;
mod lazy;
mod link;
#[allow(unsafe_code)]
mod loader;
mod memory;
mod memory_file;
mod module;
#[allow(unsafe_code)]
mod native;
#[allow(unsafe_code)]
mod next;
mod patches;
mod program;
mod start;
mod thread_exit;
mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use {executor::Executor, loader::has_sanitizer, program::restart};

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
