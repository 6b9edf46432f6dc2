//! The C runtime of the program, when that runs in this process.

/// Ends this process with the program's output written but its exit handlers not run, since they
/// might call the very function that cannot be linked.
pub(super) fn end_now(status: u8) -> ! {
    // SAFETY: null means every stream, and `_exit` takes any status.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status.into())
    }
}
