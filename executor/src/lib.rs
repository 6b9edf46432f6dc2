//! Holds and runs the code that a jitscope controller links.
//!
//! An executor answers the requests of `jitscope-rpc-schema`: it reserves memory, finds host
//! symbols, installs finished links and calls into them. It knows nothing of object files.
//!
//! **This crate is internal to jitscope**, and any release may change it. Depend on `jitscope`.

mod access;
#[allow(unsafe_code)]
mod arch;
mod built_in;
#[allow(unsafe_code)]
mod controller;
#[allow(unsafe_code)]
pub mod crash;
mod error;
#[allow(unsafe_code)]
mod executor;
mod existing_threads;
mod interpose;
#[allow(unsafe_code)]
mod interrupt;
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
mod stub_slot;
mod thread_exit;
mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use executor::Executor;
pub use interrupt::allow_interrupts;
pub use loader::has_sanitizer;
pub use program::restart;

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
