//! What a link knows of the modules before it, and leaves for those after it.

use jitscope_rpc_schema::{AllocationId, ExecutorAddr, ModuleId};

/// The symbols that are loaded already, as one link may see them.
pub(crate) trait Scope {
    fn find(&self, name: &[u8]) -> Option<Earlier>;

    /// The [stub](Earlier::stub) that a function of this very link has been given already.
    fn own_stub(&self, name: &[u8]) -> Option<ExecutorAddr>;

    /// A module's name, for messages.
    fn describe(&self, module: ModuleId) -> String;
}

/// A definition in an earlier link.
#[derive(Clone, Copy)]
pub(crate) struct Earlier {
    pub(crate) module: ModuleId,
    /// A second definition is a duplicate here, and elsewhere only shadows.
    pub(crate) same_namespace: bool,
    pub(crate) value: Value,
    pub(crate) size: u64,
    /// A lazy function's. It stands for the function wherever an address is taken, even in the
    /// link that defines it, so that pointers compare equal.
    pub(crate) stub: Option<ExecutorAddr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value {
    Address(ExecutorAddr),
    ThreadLocal {
        block: AllocationId,
        offset: u64,
    },
    /// In a lazy module's object that has not been needed yet.
    Unlinked,
}

/// A definition that later links can use.
pub(crate) struct Export<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) hidden: bool,
    /// Whether it would replace a shared library's: see [`Global::can_interpose`].
    ///
    /// [`Global::can_interpose`]: super::Global::can_interpose
    pub(crate) can_interpose: bool,
    pub(crate) value: Value,
    pub(crate) size: u64,
}
