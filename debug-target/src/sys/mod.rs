//! The system calls that have no safe wrapper elsewhere.
//!
//! They go through `libc` because the usual wrappers cannot name a real-time signal.

pub(crate) mod firewall;
pub(crate) mod ptrace;
pub mod signals;
pub mod spawn;

use std::io;

/// Turns C's -1 into the error that `errno` holds.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}
