//! The entry points of the unwinder that reads `.eh_frame`: libgcc's or LLVM's.

use std::ffi::c_void;
use std::ops::Range;

use crate::{Address, Error};

/// Tells the unwinder of the code at an address. Any thread may call it, even in a signal handler.
pub(crate) type Oracle = fn(Address) -> Option<Answer>;

#[allow(dead_code, reason = "not every system can ask")]
pub(crate) struct Answer {
    pub(crate) code: Range<Address>,
    /// An `.eh_frame_hdr` of [`Self::HEADER`] bytes, which lives as long as the code.
    pub(crate) header: *const u8,
}

impl Answer {
    pub(crate) const HEADER: usize = 32;
}

/// The rest of this module does nothing where this fails.
pub(crate) fn require() -> Result<(), Error> {
    let exists = cfg!(all(unix, target_pointer_width = "64"));
    exists.then_some(()).ok_or(Error::Unsupported("giving .eh_frame rules to the unwinder"))
}

cfg_select! {
    all(unix, target_pointer_width = "64") => {
        unsafe extern "C" {
            pub(crate) fn __register_frame(start: *const u8);
            pub(crate) fn __deregister_frame(start: *const u8);
            pub(crate) fn _Unwind_Find_FDE(pc: *const u8, bases: *mut [usize; 3]) -> *const u8;
        }
    }
    _ => {
        pub(crate) unsafe fn __register_frame(_: *const u8) {}
        pub(crate) unsafe fn __deregister_frame(_: *const u8) {}
        #[allow(non_snake_case)]
        pub(crate) unsafe fn _Unwind_Find_FDE(_: *const u8, _: *mut [usize; 3]) -> *const u8 {
            std::ptr::null()
        }
    }
}

// Only libgcc takes arrays of sections, and only with glibc is it sure to be linked.
cfg_select! {
    all(target_os = "linux", target_env = "gnu", target_pointer_width = "64") => {
        unsafe extern "C" {
            pub(crate) fn __register_frame_info_table(array: *const *const u8, record: *mut c_void);
            pub(crate) fn __deregister_frame_info(array: *const c_void) -> *mut c_void;
        }
    }
    _ => {
        pub(crate) unsafe fn __register_frame_info_table(array: *const *const u8, _: *mut c_void) {
            // SAFETY: the caller gives an array of valid sections.
            unsafe { for_each(array, |section| __register_frame(section)) }
        }

        pub(crate) unsafe fn __deregister_frame_info(array: *const c_void) -> *mut c_void {
            // SAFETY: the caller gives an array that was registered.
            unsafe { for_each(array.cast(), |section| __deregister_frame(section)) };
            std::ptr::null_mut()
        }

        /// # Safety
        /// `array` ends in null.
        unsafe fn for_each(array: *const *const u8, visit: impl FnMut(*const u8)) {
            // SAFETY: nothing is read beyond the null.
            let sections = (0..).map(|index| unsafe { *array.add(index) });
            sections.take_while(|section| !section.is_null()).for_each(visit);
        }
    }
}
