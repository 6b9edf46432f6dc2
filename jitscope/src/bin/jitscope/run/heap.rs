//! Huge pages for the linker's tables. Page faults are otherwise a third of a large link.
//!
//! This sets nothing in the allocator, which the program will share. It only does what any program
//! might: glibc maps a large block by itself at first, but once one has been freed, it takes blocks
//! up to that size from its heap, and keeps twice as much there when they are freed in turn.

use std::hint::black_box;

/// Just under the 32 MiB up to which glibc behaves so.
const FIRST: usize = 31 << 20;

/// Two of these, with the heap's padding, must stay below twice [`FIRST`].
const BLOCK: usize = 30 << 20;

/// While this lives, the next 60 MiB that the main thread allocates may come in huge pages.
pub(super) struct HugeHeap(());

impl HugeHeap {
    pub(super) fn new() -> Self {
        let allocate = |size| {
            let mut block = Vec::<u8>::new();
            // It is only for speed, so a failure here or below is of no account.
            let _ = block.try_reserve_exact(size);
            black_box(block)
        };
        drop(allocate(FIRST));
        for block in &mut [BLOCK; 2].map(allocate) {
            let start = block.as_mut_ptr().map_addr(|at| at & !(rustix::param::page_size() - 1));
            // SAFETY: the advice changes the contents of no page.
            unsafe { libc::madvise(start.cast(), block.capacity(), libc::MADV_HUGEPAGE) };
        }
        Self(())
    }
}

impl Drop for HugeHeap {
    fn drop(&mut self) {
        // SAFETY: this only gives free memory back to the kernel.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
