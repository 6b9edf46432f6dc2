//! What every entry point does: check pointers on the way in, and stop panics on the way out.
//!
//! The unsafe functions here share one contract, the header's: a pointer is NULL or else valid for
//! its type and size during the call.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::slice;

use crate::status::{
    Failure, JITSCOPE_ERROR_INTERNAL, JITSCOPE_ERROR_INVALID, JITSCOPE_OK, jitscope_status,
};

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

/// Runs `body`, and turns a panic into a failure.
pub(crate) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Failure::new(JITSCOPE_ERROR_INTERNAL, format!("jitscope has a bug: {cause}")))
    })
}

/// Runs the body of an entry point that returns a status.
pub(crate) fn guard(body: impl FnOnce() -> Result) -> jitscope_status {
    catch(body).map_or_else(Failure::report, |()| JITSCOPE_OK)
}

pub(crate) fn null(name: &str) -> Failure {
    Failure::new(JITSCOPE_ERROR_INVALID, format!("the argument `{name}` is NULL"))
}

pub(crate) unsafe fn bytes<'a>(start: *const c_void, size: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the module's contract.
    unsafe { array(start.cast(), size, name) }
}

pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    match (start.is_null(), count) {
        (_, 0) => Ok(&[]),
        (true, _) => Err(null(name)),
        // SAFETY: the module's contract.
        (false, _) => Ok(unsafe { slice::from_raw_parts(start, count) }),
    }
}

unsafe fn c_string<'a>(start: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: the module's contract.
    if start.is_null() { Err(null(name)) } else { Ok(unsafe { CStr::from_ptr(start) }) }
}

pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    let invalid = |_| Failure::new(JITSCOPE_ERROR_INVALID, format!("`{name}` is not UTF-8"));
    // SAFETY: the module's contract.
    unsafe { c_string(start, name) }?.to_str().map_err(invalid)
}

pub(crate) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the module's contract.
    Ok(OsStr::from_bytes(unsafe { c_string(start, name) }?.to_bytes()).as_ref())
}

/// Where a result goes. Checked before the work, so that a NULL leaves nothing half done.
pub(crate) unsafe fn output<'a, T>(place: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the module's contract.
    unsafe { place.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

pub(crate) fn into_handle<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// Takes back what [`into_handle`] gave out.
pub(crate) unsafe fn from_handle<T>(handle: *mut T) -> Option<T> {
    // SAFETY: the module's contract; C gives up a handle when it passes it to such a call.
    (!handle.is_null()).then(|| *unsafe { Box::from_raw(handle) })
}

/// Drops what [`into_handle`] gave out, where a panic can only be recorded.
pub(crate) unsafe fn free<T>(handle: *mut T) {
    guard(|| {
        // In place, since a session's handlers may use the handle until the drop has waited for them.
        // SAFETY: the module's contract; C gives up a handle when it passes it to such a call.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    });
}

/// Text for C, which ends at the first zero byte.
pub(crate) fn to_c(text: &[u8]) -> CString {
    CString::new(text.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

/// The caller's pointer for its own callback.
#[derive(Clone, Copy)]
pub(crate) struct Context(pub(crate) *mut c_void);

// SAFETY: the header says on which threads each callback runs.
unsafe impl Send for Context {}

// SAFETY: as above; only the callback uses the pointer.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) unsafe fn call(self, callback: Option<unsafe extern "C" fn(*mut c_void)>) {
        if let Some(callback) = callback {
            // SAFETY: the module's contract.
            unsafe { callback(self.0) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::jitscope_last_error;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert_eq!(guard(|| panic!("lost {}", 1 + 1)), JITSCOPE_ERROR_INTERNAL);
        // SAFETY: the message is valid until the next failure.
        assert_eq!(unsafe { CStr::from_ptr(jitscope_last_error()) }, c"jitscope has a bug: lost 2");
    }
}
