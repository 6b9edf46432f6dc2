//! What a session has loaded: modules, the names they define, and who depends on whom.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use jitscope_linker::input::Part;
use jitscope_linker::names::demangled;
use jitscope_linker::resolve::{Earlier, Scope};
use jitscope_rpc_schema::{ExecutorAddr, ModuleId};

use super::entry::{Entry, Name};
use super::units::Lazy;
use crate::error::{Result, SessionError};
use crate::input;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct NamespaceId(usize);

impl NamespaceId {
    pub(super) const MAIN: Self = Self(0);
}

struct Namespace {
    name: String,
    /// Searched after the namespace itself. Their own search orders do not count.
    order: Vec<NamespaceId>,
    entries: HashMap<Name, Entry>,
}

pub(super) struct Record {
    pub(super) name: Arc<str>,
    pub(super) namespace: NamespaceId,
    /// Whether the executor knows of it. It does not know of a symbol that the host defined.
    pub(super) committed: bool,
    pub(super) lazy: Option<Box<Lazy>>,
    names: Vec<Name>,
    uses: Vec<ModuleId>,
    /// Each with one symbol that it uses.
    users: BTreeMap<ModuleId, Name>,
}

pub(super) struct Catalogue {
    namespaces: Vec<Namespace>,
    pub(super) modules: HashMap<ModuleId, Record>,
}

impl Catalogue {
    pub(super) fn new() -> Self {
        let mut catalogue = Self { namespaces: Vec::new(), modules: HashMap::default() };
        catalogue.namespace("main");
        catalogue
    }

    /// The namespace of this name, which is made if need be.
    pub(super) fn namespace(&mut self, name: &str) -> NamespaceId {
        NamespaceId(self.namespaces.iter().position(|it| it.name == name).unwrap_or_else(|| {
            let entries = HashMap::default();
            self.namespaces.push(Namespace { name: name.into(), order: Vec::new(), entries });
            self.namespaces.len() - 1
        }))
    }

    pub(super) fn namespace_name(&self, id: NamespaceId) -> &str {
        &self.namespaces[id.0].name
    }

    pub(super) fn set_search_order(&mut self, id: NamespaceId, order: Vec<NamespaceId>) {
        self.namespaces[id.0].order = order;
    }

    /// The definition that `name` means in a namespace, and whether it is that namespace's own.
    pub(super) fn find(&self, id: NamespaceId, name: &[u8]) -> Option<(Entry, bool)> {
        let namespace = &self.namespaces[id.0];
        let foreign = |other: &NamespaceId| {
            self.namespaces[other.0].entries.get(name).filter(|entry| !entry.hidden)
        };
        match namespace.entries.get(name) {
            Some(entry) => Some((*entry, true)),
            None => namespace.order.iter().find_map(foreign).map(|entry| (*entry, false)),
        }
    }

    pub(super) fn add_module(&mut self, name: Arc<str>, namespace: NamespaceId) -> ModuleId {
        // Unique in the process, so that one session cannot mistake another's module for its own.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = ModuleId(NEXT.fetch_add(1, Ordering::Relaxed));
        let (names, uses, users) = Default::default();
        let record = Record { name, namespace, committed: false, lazy: None, names, uses, users };
        self.modules.insert(id, record);
        id
    }

    pub(super) fn record(&mut self, module: ModuleId) -> Result<&mut Record> {
        Ok(self.modules.get_mut(&module).ok_or(SessionError::NoModule)?)
    }

    pub(super) fn define(&mut self, name: Name, entry: Entry) {
        if let Some(record) = self.modules.get_mut(&entry.module) {
            record.names.push(Arc::clone(&name));
            self.namespaces[record.namespace.0].entries.insert(name, entry);
        }
    }

    /// One of a module's own definitions.
    pub(super) fn entry_mut(&mut self, module: ModuleId, name: &[u8]) -> Option<&mut Entry> {
        let record = self.modules.get_mut(&module)?;
        let private = record.lazy.as_mut().and_then(|lazy| lazy.private.get_mut(name));
        let entry = private.or_else(|| self.namespaces[record.namespace.0].entries.get_mut(name));
        entry.filter(|entry| entry.module == module)
    }

    pub(super) fn add_use(&mut self, user: ModuleId, used: ModuleId, symbol: &[u8]) {
        let added = self
            .modules
            .get_mut(&used)
            .is_some_and(|record| record.users.insert(user, symbol.into()).is_none());
        if let Some(record) = self.modules.get_mut(&user).filter(|_| added) {
            record.uses.push(used);
        }
    }

    /// Fails, naming a user, if `module` has any.
    pub(super) fn check_unused(&self, module: ModuleId) -> Result<()> {
        let record = self.modules.get(&module).ok_or(SessionError::NoModule)?;
        let Some((user, symbol)) = record.users.last_key_value() else { return Ok(()) };
        let (module, user) = (self.describe(module), self.describe(*user));
        Err(SessionError::InUse { module, user, symbol: demangled(symbol) }.into())
    }

    pub(super) fn remove(&mut self, module: ModuleId) -> Option<Record> {
        let record = self.modules.remove(&module)?;
        for name in &record.names {
            self.namespaces[record.namespace.0].entries.remove(name);
        }
        for used in &record.uses {
            self.modules.get_mut(used).map(|used| used.users.remove(&module));
        }
        Some(record)
    }

    pub(super) fn describe(&self, module: ModuleId) -> String {
        self.modules.get(&module).map(|record| record.name.to_string()).unwrap_or_default()
    }

    /// What a link into `module` sees.
    pub(super) fn view(&self, module: ModuleId) -> Result<View<'_>> {
        let record = self.modules.get(&module).ok_or(SessionError::NoModule)?;
        Ok(View { catalogue: self, module, record })
    }
}

pub(super) struct View<'c> {
    catalogue: &'c Catalogue,
    module: ModuleId,
    record: &'c Record,
}

impl View<'_> {
    fn entry(&self, name: &[u8]) -> Option<(Entry, bool)> {
        let private = self.record.lazy.as_ref().and_then(|lazy| lazy.private.get(name));
        private
            .map(|entry| (*entry, true))
            .or_else(|| self.catalogue.find(self.record.namespace, name))
    }

    /// Whether `entry` only announces what the link at hand defines.
    fn is_own(&self, entry: &Entry) -> bool {
        let lazy = self.record.lazy.as_ref().filter(|_| entry.module == self.module);
        lazy.zip(entry.object).is_some_and(|(lazy, object)| lazy.is_linking(object))
    }
}

impl Scope for View<'_> {
    fn find(&self, name: &[u8]) -> Option<Earlier> {
        let (entry, same_namespace) = self.entry(name).filter(|(entry, _)| !self.is_own(entry))?;
        let Entry { module, value, size, stub, .. } = entry;
        Some(Earlier { module, same_namespace, value, size, stub })
    }

    fn own_stub(&self, name: &[u8]) -> Option<ExecutorAddr> {
        self.record.lazy.as_ref()?;
        self.entry(name).filter(|(entry, _)| self.is_own(entry))?.0.stub
    }

    fn describe(&self, module: ModuleId) -> String {
        self.catalogue.describe(module)
    }

    fn runtime_archives(&self) -> &'static [Part] {
        input::runtime_archives()
    }
}
