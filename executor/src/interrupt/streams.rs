//! The lock that a call keeps if it is abandoned while it waits in `puts` or `fgets`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

/// glibc's `FILE`, whose layout is part of its ABI.
#[repr(C)]
struct File {
    _before: [u64; 17],
    lock: *const Lock,
}

/// glibc's `_IO_lock_t`.
#[repr(C)]
struct Lock {
    _word_and_depth: [c_int; 2],
    owner: AtomicU64,
}

unsafe extern "C" {
    static mut stdin: *mut File;
    static mut stdout: *mut File;
    static mut stderr: *mut File;
    fn funlockfile(file: *mut File);
}

/// Lets go of the standard streams that this thread holds.
pub(super) fn unlock() {
    // SAFETY: the standard streams are never freed, and each is unlocked only by its owner.
    unsafe {
        for file in [stdin, stdout, stderr] {
            let Some(lock) = (*file).lock.as_ref() else { continue };
            while lock.owner.load(Ordering::Relaxed) == libc::pthread_self() {
                funlockfile(file);
            }
        }
    }
}
