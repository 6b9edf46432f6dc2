//! Taking this crate's locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, because handles must still drop during a panic. Of the caller's code, only a
/// tracing subscriber and the closure given to `use_descriptor` run under these locks.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
