//! The system calls that have no safe wrapper elsewhere. All of the server's unsafe code is here.
//!
//! They go through `libc` because the usual wrappers cannot name a real-time signal.

pub(crate) mod ptrace;
pub(crate) mod signals;
pub(crate) mod spawn;

use std::io;

/// Turns C's -1 into the error that `errno` holds.
fn checked<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The state components that the kernel has enabled for XSAVE, or `None` on a CPU without it.
pub(crate) fn enabled_xsave_components() -> Option<u64> {
    // SAFETY: the instruction exists and is enabled, as was just checked.
    is_x86_feature_detected!("xsave").then(|| unsafe { std::arch::x86_64::_xgetbv(0) })
}
