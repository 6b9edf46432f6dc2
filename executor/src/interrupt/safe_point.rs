//! Where a thread can be abandoned without harm to the executor.
//!
//! The executor shares libc with the code that it runs, and a `malloc` that is left half done would
//! hang or corrupt both. So a thread is safe outside the runtime, or where it waits for the kernel.

use std::ops::Range;
use std::ptr;

use jitscope_jit_runtime::loaded_file::LoadedFile;
use object::elf;

use super::libc_frames::LibcFrames;
use crate::arch::{SYSTEM_CALL, Stop};

/// The files that the process started with: the executor, libc, the loader, the unwinder and any
/// preloaded allocator.
pub(super) struct Runtime {
    segments: Vec<Range<u64>>,
    libc: Option<LibcFrames>,
}

impl Runtime {
    pub(super) fn of(files: &[LoadedFile]) -> Self {
        let libc = files.iter().find(|file| file.answers_to(b"libc.so.6")).and_then(LibcFrames::of);
        // Numeric loops live in libm, which has no locks.
        let files = files.iter().filter(|file| !file.answers_to(b"libm.so.6"));
        Self { segments: files.flat_map(|file| file.ranges(elf::PT_LOAD)).collect(), libc }
    }

    /// The word that holds the address to which libc will return.
    ///
    /// # Safety
    ///
    /// `stop` is where this thread's signal handler has stopped it.
    pub(super) unsafe fn return_from_libc(&self, stop: &Stop) -> Option<*mut u64> {
        // SAFETY: the caller's promise.
        unsafe { self.libc.as_ref()?.way_out(stop) }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.segment(address).is_some()
    }

    fn segment(&self, address: u64) -> Option<&Range<u64>> {
        self.segments.iter().find(|segment| segment.contains(&address))
    }

    pub(super) fn is_safe_point(&self, &Stop { pc, result, .. }: &Stop) -> bool {
        let Some(code) = self.segment(pc) else { return true };
        let previous = pc - SYSTEM_CALL.len() as u64;
        let instruction = ptr::with_exposed_provenance(previous as usize);
        result == -i64::from(libc::EINTR)
            && code.contains(&previous)
            // SAFETY: the bytes lie in a segment of a file that stays loaded.
            && SYSTEM_CALL == unsafe { ptr::read::<[u8; _]>(instruction) }
    }
}
