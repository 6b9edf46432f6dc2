//! Object files that another linker has loaded.

use std::sync::atomic::{AtomicBool, Ordering};

use jitscope_debug_object::Machine;

use crate::registration::{Registration, register};
use crate::{Address, AutoRegister, DebugObject, Error};

static REQUIRES_DWARF: AtomicBool = AtomicBool::new(false);

/// Registers a relocatable ELF or Mach-O file whose sections another linker has put in memory.
///
/// `addresses[i]` is where the section with the file's `i`-th header lies, counted from 0. A section
/// is not loaded if that is zero or missing. Unwind rules reach debuggers only; for exceptions, see
/// [`UnwindTable`](crate::UnwindTable).
///
/// # Errors
/// If it [cannot be used](DebugObject::from_object_file), is for another machine, or overlaps
/// something that is registered.
pub fn register_object(
    object: &[u8],
    addresses: &[Address],
    when: AutoRegister,
) -> Result<Registration, Error> {
    let object = DebugObject::from_object_file(object, addresses)?;
    if object.machine() != Machine::HOST {
        let problem = format!("it is for {}, and this is {}", object.machine(), Machine::HOST);
        return Err(jitscope_debug_object::Error::InvalidObjectFile(problem).into());
    }
    if REQUIRES_DWARF.load(Ordering::Relaxed) && !object.has_units() {
        return Ok(Registration::of_nothing());
    }
    register(object, when)
}

/// Chooses whether [`register_object`] passes over objects that have no DWARF, which saves the
/// debugger's time and loses their names. It is off at first.
pub fn set_require_debug_sections(required: bool) {
    REQUIRES_DWARF.store(required, Ordering::Relaxed);
}
