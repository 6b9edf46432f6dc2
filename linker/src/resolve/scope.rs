//! What a link knows of the modules before it, and leaves for those after it.

use jitscope_rpc_schema::{AllocationId, ExecutorAddr, ModuleId};

use crate::input::Part;

/// The symbols that are loaded already, as one link may see them.
pub trait Scope {
    fn find(&self, name: &[u8]) -> Option<PriorDefinition>;

    /// Whether the link is part of the process's program, so that its libraries can use it.
    fn is_program(&self) -> bool {
        false
    }

    /// A module's name, for messages.
    fn describe(&self, module: ModuleId) -> String;

    /// The archives that are searched last, if any may have one of the `undefined` names.
    fn runtime_archives(&self, _undefined: &[&[u8]]) -> Vec<&'static Part> {
        Vec::new()
    }
}

/// A definition in an earlier link.
#[derive(Clone, Copy)]
pub struct PriorDefinition {
    pub module: ModuleId,
    /// A second definition is a duplicate here, and elsewhere only shadows.
    pub same_namespace: bool,
    /// Whether any definition in this link replaces it.
    pub gives_way: bool,
    pub value: Value,
    pub size: u64,
    /// A lazy function's. It stands for the function wherever an address is taken, even in the
    /// link that defines it, so that pointers compare equal.
    pub stub: Option<ExecutorAddr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Address(ExecutorAddr),
    ThreadLocal {
        block: AllocationId,
        offset: u64,
    },
    /// In a lazy module's object that has not been needed yet.
    Unlinked,
}

/// A definition that later links can use.
pub struct Export<'a> {
    pub name: &'a [u8],
    pub hidden: bool,
    /// Whether it would replace a shared library's: see [`Global::can_interpose`].
    ///
    /// [`Global::can_interpose`]: super::Global::can_interpose
    pub can_interpose: bool,
    pub value: Value,
    pub size: u64,
}
