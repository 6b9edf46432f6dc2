//! Namespaces: where a module's symbols go, and where its references are looked up.

use std::fmt;

use jitscope_linker::error::LinkError;
use jitscope_linker::resolve::{Export, Value};
use jitscope_rpc_schema::{AutoRegister, ExecutorAddr, Request};

use super::catalogue::NamespaceId;
use super::entry::Entry;
use super::{Link, Module, Session};
use crate::error::{Result, SessionError};

/// A set of modules in which each name has one definition, like ORC's `JITDylib`.
///
/// A name is looked for in the namespace itself, then in those of its search order, where hidden
/// symbols do not count, and last in the executor's process.
#[derive(Clone, Copy)]
pub struct Namespace<'s> {
    pub(super) session: &'s Session,
    pub(super) id: NamespaceId,
}

impl Namespace<'_> {
    /// Sets the namespaces to search after this one, for later links and lookups.
    pub fn set_search_order(&self, order: &[Namespace<'_>]) -> Result<()> {
        if let Some(foreign) = order.iter().find(|it| !std::ptr::eq(it.session, self.session)) {
            return Err(SessionError::ForeignNamespace(foreign.name()).into());
        }
        let order = order.iter().map(|namespace| namespace.id).collect();
        self.session.linker().catalogue.set_search_order(self.id, order);
        Ok(())
    }

    /// Links a module, registers it with debuggers, and runs its constructors.
    pub fn link(&self, link: impl Into<Link>) -> Result<Module> {
        let link = link.into();
        let mut linker = self.session.linker();
        let (id, startup) = linker.link(self.id, &link)?;
        if startup.is_empty() {
            return Ok(Module(id));
        }
        if link.deferred {
            linker.deferred.insert(id, startup);
            return Ok(Module(id));
        }
        drop(linker);
        if let Err(error) = self.session.start([startup], Vec::new(), None) {
            // The first failure is the one to report.
            let _ = self.session.unload(Module(id), AutoRegister::On);
            return Err(error);
        }
        Ok(Module(id))
    }

    /// Makes `name` mean `address` in the executor. Unloading the result frees the name again.
    pub fn define(&self, name: &str, address: ExecutorAddr) -> Result<Module> {
        let catalogue = &mut self.session.linker().catalogue;
        let second = format!("the host's definition of `{name}`");
        if let Some((entry, true)) = catalogue.find(self.id, name.as_bytes()) {
            let first = catalogue.describe(entry.module);
            return Err(
                Box::new(LinkError::Duplicate { symbol: name.into(), first, second }).into()
            );
        }
        let module = catalogue.add_module(second.into(), self.id);
        let name = name.as_bytes();
        let value = Value::Address(address);
        let export = Export { name, hidden: false, can_interpose: false, value, size: 0 };
        catalogue.define(name.into(), Entry::new(module, &export));
        Ok(Module(module))
    }

    /// The address of the function or variable that `name` means here.
    pub fn lookup(&self, name: &str) -> Result<ExecutorAddr> {
        let mut linker = self.session.linker();
        let value = match linker.catalogue.find(self.id, name.as_bytes()) {
            Some((Entry { stub: Some(stub), .. }, _)) => return Ok(stub),
            Some((Entry { value: Value::Unlinked, module, .. }, _)) => {
                linker.materialize(module, name.as_bytes())?
            }
            Some((entry, _)) => entry.value,
            None => {
                drop(linker);
                let request = Request::Lookup(name.as_bytes().to_vec().into());
                let found: Option<_> = self.session.channel().ask(request)?;
                Value::Address(found.ok_or_else(|| SessionError::NoSymbol(name.into()))?)
            }
        };
        match value {
            Value::Address(address) => Ok(address),
            _ => Err(SessionError::ThreadLocal(name.into()).into()),
        }
    }

    /// Looks `name` up and [calls](Session::call_at) it.
    pub fn call(&self, name: &str, arguments: &[u64]) -> Result<u64> {
        self.session.call_at(self.lookup(name)?, arguments)
    }

    fn name(&self) -> String {
        self.session.linker().catalogue.namespace_name(self.id).into()
    }
}

impl fmt::Debug for Namespace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name()).finish()
    }
}
