//! One name's definition in a session.

use std::sync::Arc;

use jitscope_linker::resolve::{Export, ObjectId, Value};
use jitscope_rpc_schema::{ExecutorAddr, ModuleId};

pub(super) type Name = Arc<[u8]>;

/// A symbol's definition.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) module: ModuleId,
    pub(super) hidden: bool,
    pub(super) value: Value,
    pub(super) size: u64,
    /// In a lazy module, the object that has it.
    pub(super) object: Option<ObjectId>,
    pub(super) stub: Option<ExecutorAddr>,
}

impl Entry {
    pub(super) fn new(module: ModuleId, export: &Export<'_>) -> Self {
        let Export { hidden, value, size, .. } = *export;
        Self { module, hidden, value, size, object: None, stub: None }
    }
}
