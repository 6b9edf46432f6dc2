//! Links that the dynamic loader takes for the process's program.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{ExecutorAddr, Place};

/// What a link of the program has beyond its [`Prepare`](crate::Prepare).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The loader knows these before the link's libraries are loaded.
    pub exports: Vec<Export>,
    /// Where the libraries that those need, and those that the program opens, are looked for first.
    pub library_folders: Vec<ByteBuf>,
    /// Whether code may run on every thread's stack.
    pub executable_stack: bool,
    /// Whether its segments must lie side by side, since some references reach only a short way.
    pub is_compact: bool,
}

/// A dynamic symbol. Of several with one name, `dlsym` finds the first and `dladdr` all.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    /// `name`, or `name@version` for a version that is not the default.
    pub name: ByteBuf,
    /// Where it is.
    pub site: Site,
    /// In bytes.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
    /// Whether it is one of many equal copies, so that a library may as well keep its own.
    pub is_inline: bool,
}

/// Where an [`Export`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Site {
    /// In the link's own memory.
    Place(Place),
    /// This far into the link's thread-local block.
    ThreadLocal(u64),
    /// Elsewhere, as a stub is.
    Address(ExecutorAddr),
}

/// What a process can be given only when it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirements {
    /// Libraries that must come before libc.
    pub preload: Vec<ByteBuf>,
    /// Bytes of thread-local storage at a fixed offset from the thread pointer.
    pub static_tls: u64,
    /// The alignment that those need, or zero.
    pub tls_align: u64,
    /// Whether libc must be kept ready to use the program's `malloc`.
    pub own_allocator: bool,
}

impl Requirements {
    /// Stands in `preload` for a library that asks for an executable stack, which the executor writes.
    pub const EXECUTABLE_STACK: &str = "[executable stack]";

    /// These with what a process that had them was `missing`, unless another try is pointless.
    pub fn with(&self, missing: &Self) -> Option<Self> {
        let mut all = self.clone();
        all.preload.extend(missing.preload.iter().filter(|it| !self.preload.contains(it)).cloned());
        // glibc does not say how much is missing, and earlier links have had their share.
        if missing.static_tls > 0 && self.static_tls / 4 < missing.static_tls.max(16 << 20) {
            all.static_tls = self.static_tls.saturating_mul(2).saturating_add(missing.static_tls);
        }
        all.tls_align = all.tls_align.max(missing.tls_align);
        all.own_allocator |= missing.own_allocator;
        (all != *self).then_some(all)
    }
}
