//! Huge pages for the linker's tables. They spare a large link four in five of its page faults, and
//! over a quarter of its CPU time.
//!
//! glibc's heap is grown, marked for huge pages and left free for the linker to allocate from.
//! `mallopt` would do the growing too, but would override the settings of a program that shares the
//! allocator. With another allocator this has no effect.

use std::hint::black_box;

/// The heap grows by two of these, since glibc takes no block of over 32 MiB from it.
const BLOCK: usize = 30 << 20;

/// While this lives, the next 60 MiB that the main thread allocates may come in huge pages.
pub(super) struct HugeHeap(());

impl HugeHeap {
    pub(super) fn new() -> Self {
        // Freeing a mapped block raises glibc's mmap threshold to its size, and the trim threshold
        // to twice that (see mallopt(3)). So the next two come from the heap, and stay in it.
        drop(allocate(BLOCK + (1 << 20)));
        [allocate(BLOCK), allocate(BLOCK)].iter_mut().for_each(ask_for_huge_pages);
        Self(())
    }
}

/// Gives huge pages to a helper thread, whose heap would grow by a system call for each page. Later
/// helpers inherit that heap.
pub(super) fn grow_for_helper() {
    ask_for_huge_pages(&mut allocate(BLOCK));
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

/// An untouched block, or an empty one if memory is short: all of this is only for speed.
fn allocate(size: usize) -> Vec<u8> {
    let mut block = Vec::new();
    let _ = block.try_reserve_exact(size);
    black_box(block)
}

fn ask_for_huge_pages(block: &mut Vec<u8>) {
    let page = block.as_mut_ptr().map_addr(|at| at - at % rustix::param::page_size());
    // SAFETY: the advice changes the contents of no page.
    unsafe { libc::madvise(page.cast(), block.capacity(), libc::MADV_HUGEPAGE) };
}
