//! A function that cannot be linked at its first call, whose caller cannot be given an error.

use std::sync::atomic::{AtomicBool, Ordering};

static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);

/// Says why. An executor in another process then writes out what the program has buffered and
/// aborts, and this process stays to pass that on.
pub(super) fn report(error: &jitscope::Error, is_local: bool) {
    crate::tell(format_args!("error: {error}"));
    HAS_HAPPENED.store(true, Ordering::Relaxed);
    if is_local {
        // Exit handlers are not run, since they might call that very function.
        #[allow(unsafe_code)]
        // SAFETY: null means every stream, and `_exit` takes any status.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(crate::FAILURE.into())
        }
    }
}

pub(super) fn has_happened() -> bool {
    HAS_HAPPENED.load(Ordering::Relaxed)
}
