//! What a session has loaded: modules, the names they define, and who depends on whom.
//!
//! A module that *uses* another keeps it from being unloaded. One that refers to a replaceable name
//! only *borrows* from the name's holder: any version may then go but the last. A holder that is
//! unloaded while it has borrowers is *retired*, and its memory goes with the last of them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use jitscope_linker::names::demangled;
use jitscope_rpc_schema::ModuleId;

use super::namespace_table::{NamespaceData, NamespaceTable};
use super::queries::Generator;
use super::symbol::{Name, NamespaceId, SymbolDef};
use super::units::Lazy;
use crate::error::{Result, SessionError};
use crate::input::Platform;

#[derive(Default)]
pub(super) struct ModuleRecord {
    pub(super) name: Arc<str>,
    pub(super) namespace: NamespaceId,
    /// Whether the executor knows of it. It does not know of a symbol that the host defined.
    pub(super) committed: bool,
    pub(super) retired: bool,
    pub(super) lazy: Option<Box<Lazy>>,
    /// The modules that it has come to need since its last commit.
    pub(super) new_needs: Vec<ModuleId>,
    /// In a replaceable module, each function that others may reach without its stub.
    pub(super) bound: Option<Box<HashMap<Name, Arc<BoundFile>>>>,
    names: Vec<Name>,
    needs: Vec<ModuleId>,
    /// Each with one symbol that it uses.
    users: BTreeMap<ModuleId, Name>,
    borrowers: BTreeMap<ModuleId, BTreeSet<Name>>,
}

/// An object whose functions can be replaced only together.
pub(super) struct BoundFile {
    pub(super) name: String,
    pub(super) functions: Vec<Name>,
}

/// What the executor must be told after a module's removal.
#[derive(Default)]
pub(super) struct Removal {
    pub(super) retired: Option<ModuleId>,
    /// In the order in which to unload them.
    pub(super) freed: Vec<ModuleId>,
}

pub(super) struct SymbolDb {
    /// The executor's.
    pub(super) platform: Platform,
    pub(super) namespaces: NamespaceTable,
    pub(super) modules: HashMap<ModuleId, ModuleRecord>,
}

/// Unique in the process, so that one session cannot mistake another's module for its own.
pub(super) fn new_module_id() -> ModuleId {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    ModuleId(NEXT.fetch_add(1, Ordering::Relaxed))
}

impl SymbolDb {
    pub(super) fn new(platform: Platform) -> Self {
        Self { platform, namespaces: NamespaceTable::new(), modules: HashMap::default() }
    }

    pub(super) fn space(&self, id: NamespaceId) -> &NamespaceData {
        self.namespaces.get(id)
    }

    /// Those to ask for a name that is undefined in a namespace, in order.
    pub(super) fn generators(
        &self,
        id: NamespaceId,
    ) -> impl Iterator<Item = (NamespaceId, &Generator)> {
        let searched = std::iter::once(id).chain(self.space(id).order.iter().copied());
        searched.filter_map(|id| Some((id, self.space(id).generator.as_ref()?)))
    }

    /// The definition that `name` means in a namespace, and whether it is that namespace's own.
    pub(super) fn find(&self, id: NamespaceId, name: &[u8]) -> Option<(SymbolDef, bool)> {
        let space = self.space(id);
        let foreign =
            |other: &NamespaceId| self.space(*other).names.get(name).filter(|it| !it.hidden);
        match space.names.get(name) {
            Some(entry) => Some((*entry, true)),
            None => space.order.iter().find_map(foreign).map(|entry| (*entry, false)),
        }
    }

    pub(super) fn add_module(
        &mut self,
        name: Arc<str>,
        namespace: NamespaceId,
    ) -> Result<ModuleId> {
        let id = new_module_id();
        self.namespaces.get_mut(namespace)?.modules.insert(id);
        self.modules.insert(id, ModuleRecord { name, namespace, ..ModuleRecord::default() });
        Ok(id)
    }

    pub(super) fn record(&self, module: ModuleId) -> Result<&ModuleRecord> {
        Ok(self.modules.get(&module).ok_or(SessionError::NoModule)?)
    }

    pub(super) fn record_mut(&mut self, module: ModuleId) -> Result<&mut ModuleRecord> {
        Ok(self.modules.get_mut(&module).ok_or(SessionError::NoModule)?)
    }

    pub(super) fn define(&mut self, name: Name, entry: SymbolDef) {
        if let Some(record) = self.modules.get_mut(&entry.module)
            && let Ok(space) = self.namespaces.get_mut(record.namespace)
        {
            space.names.insert(&name, entry);
            record.names.push(name);
        }
    }

    /// One of a module's own definitions.
    pub(super) fn own_mut(&mut self, module: ModuleId, name: &[u8]) -> Option<&mut SymbolDef> {
        let record = self.modules.get_mut(&module)?;
        let private = record.lazy.as_mut().and_then(|lazy| lazy.private.get_mut(name));
        private.or_else(|| {
            self.namespaces.get_mut(record.namespace).ok()?.names.version_mut(module, name)
        })
    }

    /// Notes that `user` needs what `entry` defines.
    pub(super) fn add_need(&mut self, user: ModuleId, name: &[u8], entry: &SymbolDef) {
        let needed = entry.holder().unwrap_or(entry.module);
        let Some(record) = self.modules.get_mut(&needed).filter(|_| needed != user) else { return };
        let is_new = !record.users.contains_key(&user) && !record.borrowers.contains_key(&user);
        match entry.holder() {
            Some(_) => drop(record.borrowers.entry(user).or_default().insert(name.into())),
            None => drop(record.users.entry(user).or_insert_with(|| name.into())),
        }
        if let Some(record) = self.modules.get_mut(&user).filter(|_| is_new) {
            record.needs.push(needed);
            record.new_needs.push(needed);
        }
    }

    /// The modules in the executor that `module` has come to need since its last commit.
    pub(super) fn new_uses(&self, module: ModuleId) -> Result<Vec<ModuleId>> {
        let is_loaded = |id: &_| self.record(*id).is_ok_and(|it| it.committed);
        Ok(self.record(module)?.new_needs.iter().copied().filter(is_loaded).collect())
    }

    /// Fails, naming a user, if `module` has any, or has the last version of a name that does.
    pub(super) fn check_unused(&self, module: ModuleId) -> Result<()> {
        let record =
            self.modules.get(&module).filter(|it| !it.retired).ok_or(SessionError::NoModule)?;
        let names = &self.space(record.namespace).names;
        let borrower = |name| {
            let name: &Name = name;
            let holder = names.get(name)?.holder().filter(|_| !names.has_several(name))?;
            let mut borrowers = self.modules.get(&holder)?.borrowers.iter().rev();
            let found = borrowers.find(|(id, names)| **id != module && names.contains(name));
            found.map(|(user, _)| (user, name))
        };
        let user = record.users.last_key_value().or_else(|| record.names.iter().find_map(borrower));
        let Some((user, symbol)) = user else { return Ok(()) };
        let (module, user) = (self.describe(module), self.describe(*user));
        Err(SessionError::InUse { module, user, symbol: demangled(symbol) }.into())
    }

    /// Fails, naming one, if a module of another namespace needs any of this one's.
    pub(super) fn check_unused_outside(&self, namespace: NamespaceId) -> Result<()> {
        let members = &self.space(namespace).modules;
        for &module in members {
            let ModuleRecord { users, borrowers, .. } = self.record(module)?;
            let borrowers = borrowers.iter().filter_map(|(id, names)| Some((id, names.first()?)));
            let mut needy = users.iter().chain(borrowers);
            if let Some((user, symbol)) = needy.find(|(user, _)| !members.contains(user)) {
                let (module, user) = (self.describe(module), self.describe(*user));
                return Err(SessionError::InUse { module, user, symbol: demangled(symbol) }.into());
            }
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, module: ModuleId) -> Removal {
        let mut removal = Removal::default();
        let Some(record) = self.modules.get_mut(&module) else { return removal };
        (record.retired, record.lazy) = (true, None);
        if let Ok(space) = self.namespaces.get_mut(record.namespace) {
            mem::take(&mut record.names).iter().for_each(|name| space.names.remove(module, name));
        }
        removal.retired = (record.committed && !record.borrowers.is_empty()).then_some(module);
        let needs = mem::take(&mut record.needs);
        for id in std::iter::once(module).chain(needs) {
            let Some(record) = self.modules.get_mut(&id) else { continue };
            record.users.remove(&module);
            record.borrowers.remove(&module);
            if record.retired && record.borrowers.is_empty() {
                removal.freed.extend(record.committed.then_some(id));
                if let Ok(space) = self.namespaces.get_mut(record.namespace) {
                    space.modules.remove(&id);
                }
                self.modules.remove(&id);
            }
        }
        removal
    }

    pub(super) fn describe(&self, module: ModuleId) -> String {
        self.modules.get(&module).map(|record| record.name.to_string()).unwrap_or_default()
    }
}
