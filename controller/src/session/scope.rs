//! The symbol database as one link sees it.

use jitscope_linker::input::Part;
use jitscope_linker::resolve::{PriorDefinition, Scope};
use jitscope_rpc_schema::ModuleId;

use super::request::Options;
use super::symbol::SymbolDef;
use super::symbol_db::{ModuleRecord, SymbolDb};
use crate::error::Result;

pub(super) struct LinkScope<'c> {
    db: &'c SymbolDb,
    module: ModuleId,
    record: &'c ModuleRecord,
    options: Options,
}

impl<'c> LinkScope<'c> {
    /// What a link into `module` sees.
    pub(super) fn new(db: &'c SymbolDb, module: ModuleId, options: Options) -> Result<Self> {
        Ok(Self { db, module, record: db.record(module)?, options })
    }

    /// What the module has defined so far. Only a lazy one has anything before its link is over.
    pub(super) fn own(&self, name: &[u8]) -> Option<SymbolDef> {
        let private = self.record.lazy.as_ref()?.private.get(name);
        let names = &self.db.space(self.record.namespace).names;
        private.or_else(|| names.version(self.module, name)).copied()
    }

    /// The definition that `name` means, and whether it is in the same namespace.
    pub(super) fn entry(&self, name: &[u8]) -> Option<(SymbolDef, bool)> {
        let own = self.own(name).map(|entry| (entry, true));
        own.or_else(|| self.db.find(self.record.namespace, name))
    }

    /// Whether `entry` only announces what the link at hand defines.
    fn is_being_linked(&self, entry: &SymbolDef) -> bool {
        let lazy = self.record.lazy.as_ref().filter(|_| entry.module == self.module);
        lazy.zip(entry.object).is_some_and(|(lazy, object)| lazy.is_linking(object))
    }
}

impl Scope for LinkScope<'_> {
    fn find(&self, name: &[u8]) -> Option<PriorDefinition> {
        let (entry, same_namespace) =
            self.entry(name).filter(|(it, _)| !self.is_being_linked(it))?;
        let (SymbolDef { module, size, .. }, (value, stub)) = (entry, entry.public());
        let gives_way = self.options.replaces
            && same_namespace
            && entry.identity.is_some()
            && module != self.module;
        Some(PriorDefinition { module, same_namespace, gives_way, value, size, stub })
    }

    fn is_program(&self) -> bool {
        self.options.is_program
    }

    fn describe(&self, module: ModuleId) -> String {
        self.db.describe(module)
    }

    fn runtime_archives(&self, undefined: &[&[u8]]) -> Vec<&'static Part> {
        self.db.platform.runtime_archives(undefined)
    }
}
