//! The doubly linked list of ELF files that a descriptor heads, which a debugger walks when it
//! attaches or opens a core.
//!
//! Entries go only on a list whose lock we hold. Where another JIT turns out to use the two
//! symbols, and has not lent us its lock, it keeps them and we start a list of our own.

use std::ptr::{self, NonNull};
use std::sync::atomic::{Ordering, fence};

use jitscope_debug_object::Elf;
use once_cell::sync::Lazy;

use crate::interface::{Action, CodeEntry, Descriptor, Interface};
use crate::{Error, arch, shared_lock, system};

/// Calls its argument while holding another JIT's lock.
pub(crate) type WithLock = Box<dyn Fn(&mut dyn FnMut()) + Send>;

/// A file that describes nothing.
pub(crate) static EMPTY_FILE: Lazy<Elf> = Lazy::new(Elf::empty);

/// Why the list is where it is.
enum Ownership {
    /// It is on the public symbols, which no other JIT was using when last seen.
    Public(system::OtherJits),
    /// Another JIT has the public symbols.
    Private,
    /// The host has named another JIT's list, and how to take its lock.
    Shared(WithLock),
}

/// The right to change the list. There is one, inside the registry's lock.
pub(crate) struct List {
    interface: Interface,
    ownership: Ownership,
    /// Another JIT's, through which the host lets us announce entries that are not on its list.
    borrowed: Vec<Interface>,
    rendezvous_count: u64,
}

/// A file that is on the list. It stays there, for ever if need be, until given to [`List::remove`].
pub(crate) struct Listing(NonNull<Node>);

#[repr(C)]
struct Node {
    entry: CodeEntry,
    file: Elf,
    /// Whose list it is on.
    descriptor: *mut Descriptor,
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
        let ownership = Ownership::Public(system::OtherJits::new());
        Self {
            interface: Interface::public(),
            ownership,
            borrowed: Vec::new(),
            rendezvous_count: 0,
        }
    }

    /// Switches to another JIT's list. No [`Listing`] may exist.
    pub(crate) fn share(&mut self, interface: Interface, with_lock: WithLock) {
        (self.interface, self.ownership) = (interface, Ownership::Shared(with_lock));
    }

    /// See [`borrow_rendezvous`](crate::borrow_rendezvous).
    pub(crate) fn borrow_rendezvous(&mut self, others: Vec<Interface>) {
        self.borrowed = others;
    }

    /// Whether the public symbols have to be [left](Self::leave) before the next change.
    pub(crate) fn must_leave(&mut self) -> bool {
        let Ownership::Public(others) = &mut self.ownership else { return false };
        !self.interface.is_jitscopes() || others.displace(self.interface.descriptor_address())
    }

    /// Leaves the public symbols to the other JIT, unless another thread has seen to that.
    pub(crate) fn leave(&mut self, private: Interface) {
        if matches!(self.ownership, Ownership::Public(_)) {
            (self.interface, self.ownership) = (private, Ownership::Private);
        }
    }

    /// See [`self_check`](crate::self_check).
    pub(crate) fn check(&self) -> Result<(), Error> {
        let public = Interface::public();
        if public.is_jitscopes() {
            system::check_other_jits(public.descriptor_address())?;
        }
        if matches!(self.ownership, Ownership::Private) && !self.interface.is_own() {
            return Err(Error::OtherJit);
        }
        system::check_symbols(self.interface.rendezvous_address())
    }

    /// Where announcements go. lldb watches one function in a process, and some versions of gdb
    /// overlook a private one; if what they watch is ours or borrowed, they are told there.
    fn announcer(&self) -> Interface {
        let (public, is_private) =
            (Interface::public(), matches!(self.ownership, Ownership::Private));
        let public = (is_private && public.is_jitscopes()).then_some(public);
        let mut choices =
            [self.interface].into_iter().chain(public).chain(self.borrowed.iter().copied());
        choices.find(|choice| choice.is_watched()).unwrap_or(self.interface)
    }

    /// Whether a debugger may be attached.
    pub(crate) fn is_watched(&self) -> bool {
        !arch::SEES_BREAKPOINTS || self.announcer().is_watched()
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
        let descriptor = self.interface.descriptor;
        let node = NonNull::from(Box::leak(Box::new(Node { entry, file, descriptor })));
        let entry = node.as_ptr().cast::<CodeEntry>();
        // SAFETY: `change` gives sole access to the list, all of whose entries are live.
        self.change(Action::Register, entry, || unsafe {
            let first = (*descriptor).first_entry;
            (*entry).next = first;
            // A debugger can attach at any instruction, or read from another core meanwhile, and
            // must find the entry complete.
            fence(Ordering::Release);
            (*descriptor).first_entry = entry;
            if !first.is_null() {
                (*first).previous = entry;
            }
        });
        Listing(node)
    }

    /// Takes a file off the list, tells the debugger, and only then frees it.
    pub(crate) fn remove(&mut self, listing: Listing) {
        let node = listing.0.as_ptr();
        // SAFETY: the node lives as long as the listing.
        let (entry, descriptor) = (node.cast::<CodeEntry>(), unsafe { (*node).descriptor });
        if descriptor != self.interface.descriptor {
            return self.abandon(node);
        }
        // SAFETY: as in `add`; and the entry is on the list, so these are its neighbours.
        self.change(Action::Unregister, entry, || unsafe {
            let (previous, next) = ((*entry).previous, (*entry).next);
            if previous.is_null() {
                (*descriptor).first_entry = next;
            } else {
                (*previous).next = next;
            }
            if !next.is_null() {
                (*next).previous = previous;
            }
        });
        // SAFETY: `add` leaked this box, and nothing points at it any more.
        drop(unsafe { Box::from_raw(node) });
    }

    /// An entry on the list that we have left cannot be unlinked, so it is emptied where it is.
    fn abandon(&mut self, node: *mut Node) {
        self.change(Action::Unregister, node.cast(), || ());
        // SAFETY: the node is never freed, and the other JIT writes only its links.
        unsafe {
            (*node).entry.file_size = EMPTY_FILE.bytes().len() as u64;
            (*node).entry.file = EMPTY_FILE.bytes().as_ptr();
            (*node).file = EMPTY_FILE.clone();
        }
    }

    fn change(&mut self, action: Action, entry: *mut CodeEntry, relink: impl Fn()) {
        let announcer = self.announcer();
        // SAFETY: the descriptor is static and the entry live. This lock and the other JIT's
        // exclude other writers.
        let mut change = || unsafe {
            let _held = shared_lock::acquire(announcer.descriptor.cast());
            relink();
            announcer.announce(action, entry);
        };
        match &self.ownership {
            Ownership::Shared(with_lock) => with_lock(&mut change),
            _ => change(),
        }
        self.rendezvous_count += 1;
    }
}
