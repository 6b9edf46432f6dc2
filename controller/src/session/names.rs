//! The names of one namespace, each with all its versions that are loaded.

use foldhash::HashMap;
use jitscope_rpc_schema::ModuleId;

use super::symbol::{Name, SymbolDef};

#[derive(Default)]
pub(super) struct Names {
    current: HashMap<Name, SymbolDef>,
    /// The oldest first.
    replaced: HashMap<Name, Vec<SymbolDef>>,
}

impl Names {
    pub(super) fn get(&self, name: &[u8]) -> Option<&SymbolDef> {
        self.current.get(name)
    }

    pub(super) fn has_several(&self, name: &[u8]) -> bool {
        self.replaced.contains_key(name)
    }

    /// All that are loaded.
    pub(super) fn versions(&self, name: &[u8]) -> impl Iterator<Item = &SymbolDef> {
        self.replaced.get(name).into_iter().flatten().chain(self.current.get(name))
    }

    /// The version that `module` has, whether or not it has been replaced.
    pub(super) fn version(&self, module: ModuleId, name: &[u8]) -> Option<&SymbolDef> {
        let current = self.current.get(name)?;
        let older = || self.replaced.get(name)?.iter().find(|it| it.module == module);
        if current.module == module { Some(current) } else { older() }
    }

    pub(super) fn version_mut(&mut self, module: ModuleId, name: &[u8]) -> Option<&mut SymbolDef> {
        let older = self.replaced.get_mut(name).into_iter().flatten();
        self.current.get_mut(name).into_iter().chain(older).find(|it| it.module == module)
    }

    pub(super) fn reserve(&mut self, count: usize) {
        self.current.reserve(count);
    }

    pub(super) fn insert(&mut self, name: &Name, entry: SymbolDef) {
        if let Some(old) = self.current.insert(name.clone(), entry) {
            self.replaced.entry(name.clone()).or_default().push(old);
        }
    }

    /// Takes `module`'s version away. The name then means the latest that is left.
    pub(super) fn remove(&mut self, module: ModuleId, name: &Name) {
        let current = self.current.remove(name);
        let Some(mut versions) = self.replaced.remove(name) else { return };
        versions.extend(current);
        versions.retain(|it| it.module != module);
        self.current.extend(versions.pop().map(|latest| (name.clone(), latest)));
        if !versions.is_empty() {
            self.replaced.insert(name.clone(), versions);
        }
    }
}
