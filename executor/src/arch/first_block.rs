//! Where debuggers count thread-local offsets from, for code that the loader does not know.

unsafe extern "C" {
    fn __tls_get_addr(index: &[u64; 2]) -> i64;
}

/// The address of this thread's copy of the process's first thread-local block.
pub(super) fn first_tls_block() -> i64 {
    // Static TLS is as aligned as the most aligned variable at start-up. glibc's own have 64 bytes
    // on some CPUs and less on others, so this gives linked code the same on all.
    #[repr(align(64))]
    struct Aligned(#[expect(dead_code, reason = "it only takes room")] u8);
    thread_local!(static ALIGNED: Aligned = const { Aligned(0) });
    ALIGNED.with(|variable| _ = std::hint::black_box(variable));

    // SAFETY: module 1 exists because libc has thread-local variables.
    unsafe { __tls_get_addr(&[1, 0]) }
}
