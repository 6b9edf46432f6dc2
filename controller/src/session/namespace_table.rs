//! A session's namespaces, by id and by name.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jitscope_rpc_schema::ModuleId;

use super::names::Names;
use super::queries::Generator;
use super::symbol::NamespaceId;
use crate::error::{Result, SessionError};

#[derive(Default)]
pub(super) struct NamespaceData {
    pub(super) name: Arc<str>,
    /// Searched after the namespace itself. Their own search orders do not count.
    pub(super) order: Vec<NamespaceId>,
    pub(super) generator: Option<Generator>,
    pub(super) names: Names,
    /// Retired ones too.
    pub(super) modules: BTreeSet<ModuleId>,
}

/// An id is never given out again, since handles and search orders may outlive their namespace.
pub(super) struct NamespaceTable {
    by_id: HashMap<NamespaceId, NamespaceData>,
    ids: HashMap<Arc<str>, NamespaceId>,
    made: usize,
    /// What a namespace that has been freed looks like.
    empty: NamespaceData,
}

impl NamespaceTable {
    pub(super) fn new() -> Self {
        let (by_id, ids, made, empty) = Default::default();
        let mut namespaces = Self { by_id, ids, made, empty };
        namespaces.named("main");
        namespaces
    }

    /// The namespace of this name, which is made if need be.
    pub(super) fn named(&mut self, name: &str) -> NamespaceId {
        self.ids.get(name).copied().unwrap_or_else(|| {
            let id = NamespaceId(self.made);
            self.made += 1;
            self.insert(id, name.into());
            id
        })
    }

    pub(super) fn get(&self, id: NamespaceId) -> &NamespaceData {
        self.by_id.get(&id).unwrap_or(&self.empty)
    }

    pub(super) fn get_mut(&mut self, id: NamespaceId) -> Result<&mut NamespaceData> {
        Ok(self.by_id.get_mut(&id).ok_or(SessionError::NoNamespace)?)
    }

    /// The session's own methods need `main`, so that starts afresh.
    pub(super) fn remove(&mut self, id: NamespaceId) -> Option<NamespaceData> {
        let space = self.by_id.remove(&id)?;
        self.ids.remove(&space.name);
        if id == NamespaceId::MAIN {
            self.insert(id, Arc::clone(&space.name));
        }
        Some(space)
    }

    fn insert(&mut self, id: NamespaceId, name: Arc<str>) {
        self.ids.insert(Arc::clone(&name), id);
        self.by_id.insert(id, NamespaceData { name, ..NamespaceData::default() });
    }
}
