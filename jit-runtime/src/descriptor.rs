//! The GDB JIT interface itself.
//!
//! `__jit_debug_descriptor` heads a doubly linked list of ELF files in memory. A debugger that
//! attaches, or opens a core, walks the list. One that is already there keeps a breakpoint in
//! `__jit_debug_register_code`, and when that is called (the *rendezvous*) reads only the one entry
//! that the descriptor names. Other JITs may keep entries of their own on the same list.

use std::ptr::{self, NonNull};
use std::sync::atomic::{Ordering, compiler_fence};

use jitscope_debug_object::Elf;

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

#[derive(Clone, Copy)]
enum Action {
    None = 0,
    Register = 1,
    Unregister = 2,
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: Descriptor;
    fn __jit_debug_register_code();
}

/// The right to change the list. There is one, inside the registry's lock.
pub(crate) struct List {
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
        Self { rendezvous_count: 0 }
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
                // A debugger can attach at any instruction, and must find the entry complete.
                compiler_fence(Ordering::SeqCst);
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

    fn change(
        &mut self,
        action: Action,
        entry: *mut CodeEntry,
        relink: impl FnOnce(*mut Descriptor),
    ) {
        let descriptor = &raw mut __jit_debug_descriptor;
        relink(descriptor);
        // SAFETY: the descriptor is static, `&mut self` excludes this crate's other writers, and
        // the function does nothing.
        unsafe {
            (*descriptor).relevant_entry = entry;
            (*descriptor).action = action as u32;
            __jit_debug_register_code();
            (*descriptor).action = Action::None as u32;
            (*descriptor).relevant_entry = ptr::null_mut();
        }
        self.rendezvous_count += 1;
    }
}
