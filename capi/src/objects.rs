//! Object files that another linker has loaded.

use std::ffi::c_void;

use jitscope_jit_runtime::{self as runtime, Address};

use crate::boundary::{self, guard};
use crate::registry::{auto_register, hand_over, jitscope_auto_register, jitscope_registration};
use crate::status::jitscope_status;

/// Registers a relocatable ELF or Mach-O file whose sections another linker has put in memory.
/// `addresses[i]` is where the section with the file's i-th header lies, counted from 0. A section
/// is not loaded if that is 0, or if i is `count` or more. If `registration` is NULL, the object
/// stays registered for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_register_object(
    object: *const c_void,
    size: usize,
    addresses: *const u64,
    count: usize,
    when: jitscope_auto_register,
    registration: *mut *mut jitscope_registration,
) -> jitscope_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let object = boundary::bytes(object, size, "object")?;
        let addresses = boundary::array(addresses, count, "addresses")?;
        let addresses: Vec<_> = addresses.iter().copied().map(Address).collect();
        hand_over(
            runtime::register_object(object, &addresses, auto_register(when)?)?,
            registration,
        );
        Ok(())
    })
}

/// Chooses whether jitscope_register_object passes over objects that have no DWARF. It is off at
/// first.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_set_require_debug_sections(required: bool) {
    runtime::set_require_debug_sections(required);
}
