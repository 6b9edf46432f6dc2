//! A descriptor and its rendezvous function, and whose they are.
//!
//! A debugger that is attached keeps a breakpoint in `__jit_debug_register_code`. When that is
//! called (the *rendezvous*), it reads the one entry that `__jit_debug_descriptor` names.

use std::ffi::c_void;
use std::ptr;

use crate::{Address, Error, arch, shared_lock, system};

#[repr(C)]
pub(crate) struct Descriptor {
    version: u32,
    action: u32,
    relevant_entry: *mut CodeEntry,
    pub(crate) first_entry: *mut CodeEntry,
}

#[repr(C)]
pub(crate) struct CodeEntry {
    pub(crate) next: *mut CodeEntry,
    pub(crate) previous: *mut CodeEntry,
    pub(crate) file: *const u8,
    pub(crate) file_size: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    None = 0,
    Register = 1,
    Unregister = 2,
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
    fn __jitscope_register_code();
}

/// Both parts stay loaded for as long as this crate does.
#[derive(Clone, Copy)]
pub(crate) struct Interface {
    pub(crate) descriptor: *mut Descriptor,
    rendezvous: unsafe extern "C" fn(),
}

// SAFETY: the descriptor is static, and is changed only under a lock.
unsafe impl Send for Interface {}

impl Interface {
    /// What the linker and the loader have bound the two names to, which may be another JIT's.
    pub(crate) const fn public() -> Self {
        Self { descriptor: &raw mut __jit_debug_descriptor, rendezvous: __jit_debug_register_code }
    }

    /// The definitions in this file, whatever the names are bound to.
    fn own() -> Self {
        let descriptor = (&raw mut shared_lock::__jitscope_descriptor).cast();
        Self { descriptor, rendezvous: __jitscope_register_code }
    }

    pub(crate) fn is_own(self) -> bool {
        self.descriptor == Self::own().descriptor
    }

    /// # Safety
    /// As for [`use_descriptor`](crate::use_descriptor).
    pub(crate) unsafe fn of_other_jit(
        descriptor: *mut c_void,
        rendezvous: unsafe extern "C" fn(),
    ) -> Result<Self, Error> {
        let descriptor = descriptor.cast::<Descriptor>();
        // SAFETY: the caller promises a descriptor, and nobody writes to its version.
        match unsafe { (*descriptor).version } {
            1 => Ok(Self { descriptor, rendezvous }),
            other => Err(Error::DescriptorVersion(other)),
        }
    }

    /// Those of the other JITs. lldb watches whichever it has read first, and reads libraries in
    /// parallel. Call it with no lock held.
    pub(crate) fn of_other_jits() -> Vec<Self> {
        // SAFETY: these are the two symbols, and they stay loaded.
        let checked = |(descriptor, function)| unsafe { Self::of_other_jit(descriptor, function) };
        system::jit_symbols()
            .into_iter()
            .flat_map(checked)
            .filter(|it| !it.is_jitscopes())
            .collect()
    }

    /// One that no other JIT uses, for when the public one is another's.
    ///
    /// Call it with no lock held: it may take the loader's, under which constructors run.
    pub(crate) fn private() -> Self {
        let (own, public) = (Self::own(), Self::public());
        if system::have_separate_libraries(own.descriptor_address(), public.descriptor_address()) {
            return own;
        }
        match system::load_interface_library() {
            Ok((descriptor, rendezvous)) => Self { descriptor: descriptor.cast(), rendezvous },
            Err(error) => {
                tracing::warn!(%error, "another JIT has the two symbols, so no debugger sees our code");
                // Never freed, since entries point at it for good.
                let unseen = Box::into_raw(Box::new(shared_lock::Extended::new())).cast();
                Self { descriptor: unseen, rendezvous: do_nothing }
            }
        }
    }

    pub(crate) fn descriptor_address(self) -> Address {
        self.descriptor.addr().into()
    }

    pub(crate) fn rendezvous_address(self) -> Address {
        (self.rendezvous as usize).into()
    }

    /// Whether some copy of this crate defined the descriptor.
    pub(crate) fn is_jitscopes(self) -> bool {
        // SAFETY: it is a descriptor.
        unsafe { shared_lock::is_marked(self.descriptor.cast()) }
    }

    /// Whether a debugger has its breakpoint in the rendezvous function.
    pub(crate) fn is_watched(self) -> bool {
        // SAFETY: a function's start is readable. The debugger changes it behind our back.
        let start = unsafe { (self.rendezvous as *const arch::Instruction).read_volatile() };
        arch::is_breakpoint(&start)
    }

    /// Has the debugger, if there is one, read `entry`.
    ///
    /// # Safety
    /// `entry` is live, and the caller holds the descriptor's lock.
    pub(crate) unsafe fn announce(self, action: Action, entry: *mut CodeEntry) {
        // SAFETY: the caller's promise, and the function does nothing.
        unsafe {
            (*self.descriptor).relevant_entry = entry;
            (*self.descriptor).action = action as u32;
            (self.rendezvous)();
            (*self.descriptor).action = Action::None as u32;
            // Hosts hand a new entry on to libraries that make backtraces, as they do LLVM's.
            if action == Action::Unregister {
                (*self.descriptor).relevant_entry = ptr::null_mut();
            }
        }
    }
}

extern "C" fn do_nothing() {}
