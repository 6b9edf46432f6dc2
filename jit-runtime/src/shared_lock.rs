//! The lock that copies of this crate share when they share a descriptor.
//!
//! A program and its plug-in can each hold a copy, with a registry and a mutex of its own, while the
//! loader binds both to one `__jit_debug_descriptor`. That symbol may be all they have in common, so
//! the lock lies right behind the descriptor, after a mark that tells it from another JIT's.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

/// What this crate defines as `__jit_debug_descriptor`. Every release must lay it out alike.
///
/// It is aligned so that the mark of a descriptor at such an address is on the same page.
#[repr(C, align(64))]
pub(crate) struct Extended {
    version: u32,
    rest: [u32; 5],
    mark: u64,
    is_locked: AtomicU32,
}

impl Extended {
    /// A new one, for a little-endian file.
    #[allow(dead_code, reason = "only Linux has a use for it")]
    pub(crate) const WORDS: [u64; 8] = [1, 0, 0, MARK, 0, 0, 0, 0];

    pub(crate) const fn new() -> Self {
        Self { version: 1, rest: [0; 5], mark: MARK, is_locked: AtomicU32::new(0) }
    }
}

pub(crate) const MARK: u64 = u64::from_le_bytes(*b"jitscope");

unsafe extern "C" {
    /// Another name for this crate's definition, which is there even where it was overridden.
    pub(crate) static mut __jitscope_descriptor: Extended;
}

/// Whether `descriptor` is that of some copy of this crate.
///
/// # Safety
/// `descriptor` points to a descriptor.
pub(crate) unsafe fn is_marked(descriptor: *mut c_void) -> bool {
    let candidate = descriptor.cast::<Extended>();
    // SAFETY: an aligned block lies in one page, which is readable.
    candidate.is_aligned() && unsafe { (&raw const (*candidate).mark).read_volatile() } == MARK
}

/// Holds the lock until it is dropped.
pub(crate) struct Guard(&'static AtomicU32);

/// Takes the lock for `descriptor`. If that is another JIT's, it takes the one that the copies in
/// this loaded file share.
///
/// # Safety
/// `descriptor` points to a descriptor that stays loaded.
pub(crate) unsafe fn acquire(descriptor: *mut c_void) -> Guard {
    // SAFETY: the caller's promise. With the mark, the descriptor has a lock behind it.
    let is_locked = unsafe {
        let own = &raw mut __jitscope_descriptor;
        &(*if is_marked(descriptor) { descriptor.cast() } else { own }).is_locked
    };
    // Only another copy can hold it, and for a few stores unless a debugger has stopped it.
    while is_locked.swap(1, Ordering::Acquire) != 0 {
        thread::sleep(Duration::from_micros(20));
    }
    Guard(is_locked)
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Release);
    }
}
