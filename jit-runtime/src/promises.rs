//! The public functions that rest on a promise of the caller's.

use std::ffi::c_void;

use crate::interface::Interface;
use crate::lock::lock;
use crate::registration::REGISTRY;
use crate::system::OwnMemory;
use crate::{AutoRegister, Error, Function, Registration, UnwindTable, register};

/// Registers a function with debuggers, [`symbolize`](crate::symbolize) and perf, and its unwind
/// rules with the unwinder. The rules take effect at once, whatever `when` says.
///
/// `register(function.to_debug_object()?, when)` is safe, and does all but the last.
///
/// # Errors
/// If the description makes no sense, or overlaps something that is registered; if the code does
/// not start as `Unwind::Leaf` or `Unwind::FramePointer` says; or if it has unwind rules on a
/// system where no [`UnwindTable`] can be made.
///
/// # Safety
/// If the function has unwind rules, they are correct for the code in its range, and no thread is
/// in that code when the registration ends.
pub unsafe fn register_function(
    function: &Function,
    when: AutoRegister,
) -> Result<Registration, Error> {
    let read = |address, code: &mut [u8]| OwnMemory::open().read(address, code) == code.len();
    let exact = function.fitted_to_code(read)?;
    let function = exact.as_ref().unwrap_or(function);
    let object = function.to_debug_object()?;
    // SAFETY: `to_debug_object` has checked that the rules parse and lie in the range, and the
    // caller promises the rest.
    let own = |(code, section)| unsafe { UnwindTable::register_owned(section, code) };
    let tables = function.eh_frames().map(own).collect::<Result<_, _>>()?;
    Ok(register(object, when)?.with_unwind_tables(tables))
}

/// Puts entries on another JIT's list from now on, in place of this crate's own.
///
/// `with_lock` must call its argument once, while holding whatever lock the other JIT holds when it
/// changes the list. That lock must not be held during any call into this crate, or a `fork`.
///
/// # Errors
/// If this crate has entries on a list already, or the descriptor's version is not 1.
///
/// # Safety
/// `descriptor` and `rendezvous` are a `__jit_debug_descriptor` and its `__jit_debug_register_code`,
/// and stay loaded. `with_lock` does as described above, and does not unwind.
pub unsafe fn use_descriptor(
    descriptor: *mut c_void,
    rendezvous: unsafe extern "C" fn(),
    with_lock: impl Fn(&mut dyn FnMut()) + Send + 'static,
) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    let interface = unsafe { Interface::of_other_jit(descriptor, rendezvous) }?;
    lock(&REGISTRY).share(interface, Box::new(with_lock))
}
