//! The GDB JIT interface itself.
//!
//! `__jit_debug_descriptor` heads a doubly linked list of ELF files in memory. A debugger that
//! attaches, or opens a core, walks the list. One that is already there keeps a breakpoint in
//! `__jit_debug_register_code`, and when that is called (the *rendezvous*) reads only the one entry
//! that the descriptor names. Other JITs may keep entries of their own on the same list.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{Ordering, fence};

use jitscope_debug_object::Elf;

use crate::{Address, Error, arch, shared_lock};

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant_entry: *mut CodeEntry,
    first_entry: *mut CodeEntry,
}

#[repr(C)]
struct CodeEntry {
    next: *mut CodeEntry,
    previous: *mut CodeEntry,
    file: *const u8,
    file_size: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    None = 0,
    Register = 1,
    Unregister = 2,
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
}

type WithLock = Box<dyn Fn(&mut dyn FnMut()) + Send>;

/// Another JIT's descriptor, and the way to take its lock.
pub(crate) struct OtherJit {
    descriptor: *mut Descriptor,
    rendezvous: unsafe extern "C" fn(),
    with_lock: WithLock,
}

// SAFETY: the descriptor is static, and is touched only under that lock.
unsafe impl Send for OtherJit {}

impl OtherJit {
    /// # Safety
    /// As for [`use_descriptor`](crate::use_descriptor).
    pub(crate) unsafe fn new(
        descriptor: *mut c_void,
        rendezvous: unsafe extern "C" fn(),
        with_lock: WithLock,
    ) -> Result<Self, Error> {
        let descriptor = descriptor.cast::<Descriptor>();
        // SAFETY: the caller promises a descriptor, and nobody writes to its version.
        match unsafe { (*descriptor).version } {
            1 => Ok(Self { descriptor, rendezvous, with_lock }),
            other => Err(Error::DescriptorVersion(other)),
        }
    }
}

/// The right to change the list. There is one, inside the registry's lock.
pub(crate) struct List {
    other_jit: Option<OtherJit>,
    rendezvous_count: u64,
}

/// A file that is on the list. It stays there, for ever if need be, until given to [`List::remove`].
pub(crate) struct Listing(NonNull<Node>);

#[repr(C)]
struct Node {
    entry: CodeEntry,
    file: Elf,
}

// SAFETY: the node is on the heap, and its links are touched only through the one `List`.
unsafe impl Send for Listing {}

impl Listing {
    pub(crate) fn file(&self) -> &Elf {
        // SAFETY: the node lives as long as the listing, and nothing writes to this field.
        unsafe { &(*self.0.as_ptr()).file }
    }
}

impl List {
    pub(crate) const fn new() -> Self {
        Self { other_jit: None, rendezvous_count: 0 }
    }

    /// Switches to another list. No [`Listing`] may exist.
    pub(crate) fn share_with(&mut self, other_jit: OtherJit) {
        self.other_jit = Some(other_jit);
    }

    /// The descriptor and the function in use. Where the program defines the two symbols too, the
    /// linker has bound these names to its definitions.
    fn interface(&self) -> (*mut Descriptor, unsafe extern "C" fn()) {
        match &self.other_jit {
            Some(other_jit) => (other_jit.descriptor, other_jit.rendezvous),
            None => (&raw mut __jit_debug_descriptor, __jit_debug_register_code),
        }
    }

    pub(crate) fn rendezvous_address(&self) -> Address {
        (self.interface().1 as usize).into()
    }

    /// Whether a debugger has its breakpoint in the rendezvous function.
    pub(crate) fn is_watched(&self) -> bool {
        // SAFETY: a function's start is readable. The debugger changes it behind our back.
        arch::is_breakpoint(&unsafe {
            (self.interface().1 as *const arch::Instruction).read_volatile()
        })
    }

    pub(crate) fn rendezvous_count(&self) -> u64 {
        self.rendezvous_count
    }

    /// Puts `file` on the list and tells the debugger.
    pub(crate) fn add(&mut self, file: Elf) -> Listing {
        let entry = CodeEntry {
            next: ptr::null_mut(),
            previous: ptr::null_mut(),
            file: file.bytes().as_ptr(),
            file_size: file.bytes().len() as u64,
        };
        let node = NonNull::from(Box::leak(Box::new(Node { entry, file })));
        let entry = node.as_ptr().cast::<CodeEntry>();
        self.change(Action::Register, entry, |descriptor| {
            // SAFETY: `change` gives sole access to the list, all of whose entries are live.
            unsafe {
                let first = (*descriptor).first_entry;
                (*entry).next = first;
                // A debugger can attach at any instruction, or read from another core
                // meanwhile, and must find the entry complete.
                fence(Ordering::Release);
                (*descriptor).first_entry = entry;
                if !first.is_null() {
                    (*first).previous = entry;
                }
            }
        });
        Listing(node)
    }

    /// Takes a file off the list, tells the debugger, and only then frees it.
    pub(crate) fn remove(&mut self, listing: Listing) {
        let entry = listing.0.as_ptr().cast::<CodeEntry>();
        self.change(Action::Unregister, entry, |descriptor| {
            // SAFETY: as in `add`; and the entry is on the list, so these are its neighbours.
            unsafe {
                let (previous, next) = ((*entry).previous, (*entry).next);
                if previous.is_null() {
                    (*descriptor).first_entry = next;
                } else {
                    (*previous).next = next;
                }
                if !next.is_null() {
                    (*next).previous = previous;
                }
            }
        });
        // SAFETY: `add` leaked this box, and nothing points at it any more.
        drop(unsafe { Box::from_raw(listing.0.as_ptr()) });
    }

    fn change(&mut self, action: Action, entry: *mut CodeEntry, relink: impl Fn(*mut Descriptor)) {
        let (descriptor, rendezvous) = self.interface();
        let mut change = || {
            // SAFETY: the descriptor is static.
            let _held = unsafe { shared_lock::acquire(descriptor.cast()) };
            relink(descriptor);
            // SAFETY: the descriptor is static, that lock and the other JIT's exclude other writers, and
            // the function does nothing.
            unsafe {
                (*descriptor).relevant_entry = entry;
                (*descriptor).action = action as u32;
                rendezvous();
                (*descriptor).action = Action::None as u32;
                // Hosts hand a new entry on to libraries that make backtraces, as they do LLVM's.
                if action == Action::Unregister {
                    (*descriptor).relevant_entry = ptr::null_mut();
                }
            }
        };
        match &self.other_jit {
            Some(other_jit) => (other_jit.with_lock)(&mut change),
            None => change(),
        }
        self.rendezvous_count += 1;
    }
}
