//! Namespaces: where a module's symbols go, and where its references are looked up.

use std::sync::Arc;
use std::{fmt, mem};

use jitscope_linker::resolve::Value;
use jitscope_rpc_schema::{Argument, AutoRegister, ExecutorAddr, Returned};

use super::queries::{Definition, Generator};
use super::request::Link;
use super::start::{self, PendingStarts};
use super::symbol::NamespaceId;
use super::{Module, Session, cell, overlap};
use crate::error::{Error, Result, SessionError};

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
        self.session.state().db.namespaces.get_mut(self.id)?.order = order;
        Ok(())
    }

    /// Links a module, registers it with debuggers, and runs its constructors.
    pub fn link(&self, link: impl Into<Link>) -> Result<Module> {
        let link = link.into();
        let (id, starts) = self.session.driver.attempt(|state| {
            let id = overlap::link(state, self.id, &link)?;
            let mut starts = PendingStarts::from_iter(state.attempt.starts.remove_entry(&id));
            if link.deferred && starts.values().any(|start| !start.startups.is_empty()) {
                state.deferred.extend(std::mem::take(&mut starts));
            }
            Ok((id, starts))
        })?;
        if let Err(error) = start::run(self.session.channel(), starts, Vec::new(), None) {
            // The first failure is the one to report.
            let _ = self.session.unload(Module(id), AutoRegister::On);
            return Err(error);
        }
        Ok(Module(id))
    }

    /// Links a module, calls its `function` once, and unloads it, all in two round trips. The module
    /// can use the namespace's names, and adds none of its own. It is unloaded even if the call
    /// fails, so the result must not point into it.
    ///
    /// The link cannot be lazy, replaceable, deferred, interposing or a program.
    pub fn evaluate(
        &self,
        link: impl Into<Link>,
        function: &str,
        arguments: &[Argument],
    ) -> Result<Returned> {
        cell::evaluate(&self.session.driver, self.id, link.into(), function, arguments)
    }

    /// Makes `name` mean `address` in the executor. Unloading the result frees the name again.
    pub fn define(&self, name: &str, address: ExecutorAddr) -> Result<Module> {
        self.session.driver.attempt(|state| state.define(self.id, name, address)).map(Module)
    }

    /// Has `callback` asked for each name that a link or a lookup needs and no module defines,
    /// before the executor's process is searched. It takes the place of any earlier callback.
    ///
    /// An object that it answers with joins the module that asked, as an archive member would, and
    /// has that link's options. After a lookup it is a module of its own. A [lazy](Link::lazy) module
    /// asks for a function that it only calls at the first call.
    ///
    /// It runs on any thread with no lock held, and may use the session. An error fails the link.
    pub fn on_demand(
        &self,
        callback: impl Fn(&str) -> Result<Definition, Error> + Send + Sync + 'static,
    ) {
        let mut generator: Option<Generator> = Some(Arc::new(callback));
        if let Ok(space) = self.session.state().db.namespaces.get_mut(self.id) {
            mem::swap(&mut space.generator, &mut generator);
        }
        // This may run the caller's code, so it waits until the lock is free.
        drop(generator);
    }

    /// The address of the function or variable that `name` means here.
    pub fn lookup(&self, name: &str) -> Result<ExecutorAddr> {
        match self.session.driver.lookup(self.id, name.as_bytes())? {
            Some(Value::Address(address)) => Ok(address),
            Some(_) => Err(SessionError::ThreadLocal(name.into()).into()),
            None => self.session.channel().lookup(name.as_bytes()),
        }
    }

    /// The module whose definition `name` means here, if any does.
    pub fn module_of(&self, name: &str) -> Option<Module> {
        let (entry, _) = self.session.state().db.find(self.id, name.as_bytes())?;
        Some(Module(entry.module))
    }

    /// Looks `name` up and [calls](Session::call_at) it.
    pub fn call(&self, name: &str, arguments: &[u64]) -> Result<u64> {
        self.session.call_at(self.lookup(name)?, arguments)
    }

    /// [Unloads](Session::unload) all its modules, the latest first, returns them, and forgets the
    /// namespace. This is refused, with nothing changed, while a module elsewhere refers to one.
    ///
    /// Search orders pass over it from then on, and copies of this handle take no more modules. Its
    /// name gives a new namespace. `main` is only emptied.
    pub fn free(self, auto_register: AutoRegister) -> Result<Vec<Module>> {
        let mut state = self.session.state();
        while let Some(linking) = state.claims.holder_in(self.id) {
            state.await_links(&[linking]);
        }
        state.db.check_unused_outside(self.id)?;
        let is_loaded = |id: &_| state.db.record(*id).is_ok_and(|it| !it.retired);
        let members = state.db.space(self.id).modules.iter().rev();
        let modules: Vec<_> = members.copied().filter(is_loaded).collect();
        modules.iter().try_for_each(|&module| state.finish_for_destructors(module))?;
        let mut unloads = Vec::new();
        for &module in &modules {
            unloads.extend(state.remove(module, auto_register)?);
        }
        let space = state.db.namespaces.remove(self.id);
        drop(state);
        // Destructors may still call what the callback holds.
        self.session.change_registry(unloads)?;
        drop(space);
        Ok(modules.into_iter().map(Module).collect())
    }

    fn name(&self) -> String {
        self.session.state().db.space(self.id).name.to_string()
    }
}

impl fmt::Debug for Namespace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name()).finish()
    }
}
