//! One name's definition in a session.

use std::sync::Arc;

use jitscope_linker::plan::Substitute;
use jitscope_linker::resolve::{ObjectId, Value};
use jitscope_linker::stubs::Stub;
use jitscope_rpc_schema::{ExecutorAddr, ModuleId, Route};

pub(super) type Name = Arc<[u8]>;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct NamespaceId(pub(super) usize);

impl NamespaceId {
    pub(super) const MAIN: Self = Self(0);
}

#[derive(Clone, Copy)]
pub(super) struct SymbolDef {
    pub(super) module: ModuleId,
    pub(super) hidden: bool,
    pub(super) value: Value,
    pub(super) size: u64,
    /// In a lazy module, the object that has it.
    pub(super) object: Option<ObjectId>,
    pub(super) lazy_stub: Option<ExecutorAddr>,
    /// Set in a replaceable module.
    pub(super) identity: Option<Identity>,
}

/// What all versions of a replaceable name share.
#[derive(Clone, Copy)]
pub(super) enum Identity {
    Function {
        stub: Stub,
        table: ModuleId,
    },
    /// Its storage is in the first version.
    Variable {
        owner: ModuleId,
        is_thread_local: bool,
        /// For a vtable or type information, what all versions must have in it.
        digest: Option<u64>,
    },
    /// Each version has its own.
    Constant,
}

impl SymbolDef {
    pub(super) fn new(module: ModuleId, hidden: bool, value: Value, size: u64) -> Self {
        Self { module, hidden, value, size, object: None, lazy_stub: None, identity: None }
    }

    /// The module with the stub or the storage, which users need instead of any one version.
    pub(super) fn holder(&self) -> Option<ModuleId> {
        match self.identity? {
            Identity::Function { table: holder, .. } | Identity::Variable { owner: holder, .. } => {
                Some(holder)
            }
            Identity::Constant => None,
        }
    }

    /// The value for other links, and a stub that they take for the address.
    pub(super) fn public(&self) -> (Value, Option<ExecutorAddr>) {
        match self.identity {
            Some(Identity::Function { stub, .. }) => (Value::Address(stub.address), None),
            _ => (self.value, self.lazy_stub),
        }
    }

    /// What the defining link is to use for the name.
    pub(super) fn substitute(&self) -> Option<Substitute> {
        match self.identity {
            Some(Identity::Function { stub, .. }) => Some(Substitute::Stub(stub.address)),
            Some(Identity::Variable { owner, .. }) if owner != self.module => {
                Some(Substitute::Storage(self.value))
            }
            _ => self.lazy_stub.map(Substitute::Pointer),
        }
    }

    /// The way from a replaceable function's stub to this version, as far as that is linked.
    pub(super) fn route(&self) -> Option<Route> {
        let Identity::Function { stub, .. } = self.identity? else { return None };
        let function = if let Value::Address(it) = self.value { it } else { self.lazy_stub? };
        Some(Route { stub: stub.address, slot: stub.slot, function })
    }
}
