//! Where debuggers count thread-local offsets from, for code that the loader does not know.

unsafe extern "C" {
    fn __tls_get_addr(index: &[u64; 2]) -> i64;
}

/// The address of this thread's copy of the process's first thread-local block.
pub(super) fn first_tls_block() -> i64 {
    // SAFETY: module 1 exists because libc has thread-local variables.
    unsafe { __tls_get_addr(&[1, 0]) }
}
