//! Making a module: of a link, of one address, or of what a lookup was answered with.

use std::path::PathBuf;
use std::sync::Arc;

use jitscope_linker::error::LinkError;
use jitscope_linker::image::Startup;
use jitscope_linker::input::Part;
use jitscope_linker::resolve::Value;
use jitscope_rpc_schema::{ExecutorAddr, ModuleId, Registry};

use super::queries::Requester;
use super::request::Link;
use super::state::SessionState;
use super::symbol::{NamespaceId, SymbolDef};
use crate::error::{ErrorKind, Result, SessionError};

impl SessionState {
    /// Makes a module of `link`, or changes nothing.
    pub(super) fn link(&mut self, namespace: NamespaceId, link: &Link) -> Result<ModuleId> {
        let module = self.begin_module(namespace, link)?;
        let parts: Vec<_> = link.inputs.iter().flat_map(|input| input.parts()).collect();
        let outcome = match &link.lazy {
            Some(on_failure) => self.link_lazily(module, &parts, link, on_failure),
            None => self.link_parts(module, &parts, &link.required, link.options),
        };
        self.end_module(module, link, outcome).map(|()| module)
    }

    /// An empty module for `link`. [`Self::end_module`] must follow.
    pub(super) fn begin_module(&mut self, namespace: NamespaceId, link: &Link) -> Result<ModuleId> {
        if link.options.is_program {
            let bytes = |folder: &PathBuf| folder.as_os_str().as_encoded_bytes().to_vec().into();
            self.attempt.library_folders = link.library_folders.iter().map(bytes).collect();
        }
        let parts = || link.inputs.iter().flat_map(|input| input.parts());
        let first = parts().find(|part| matches!(part, Part::Object(_))).or(parts().next());
        let answers = self.answers_for(Requester::New, namespace);
        let first = first.or_else(|| answers.first()?.parts().first());
        let name = first.map_or_else(|| "an empty module".into(), |it| Arc::clone(&it.blob().name));
        let module = self.db.add_module(name, namespace)?;
        self.attempt.new_module = Some(module);
        Ok(module)
    }

    /// Keeps `module`, or takes it away again if its `outcome` is a failure.
    pub(super) fn end_module<T>(
        &mut self,
        module: ModuleId,
        link: &Link,
        outcome: Result<T>,
    ) -> Result<T> {
        let Err(cause) = outcome else {
            // Its libraries are waiting for a start, even if it has no constructor itself.
            if link.options.is_program {
                self.attempt.pending_start(module).startups.push(Startup::default());
            }
            return outcome;
        };
        // The first failure is the one to report.
        for unload in self.remove(module, link.options.auto_register).unwrap_or_default() {
            let _ = self.channel.ask::<Registry>(unload);
        }
        match link.options.replaces && cause.kind() == ErrorKind::Duplicate {
            true => Err(SessionError::NotReplaceable { cause }.into()),
            false => Err(cause),
        }
    }

    pub(super) fn define(
        &mut self,
        namespace: NamespaceId,
        name: &str,
        address: ExecutorAddr,
    ) -> Result<ModuleId> {
        let holder = self.claims.holder_of(namespace, [name.as_bytes()].into_iter());
        self.attempt.give_way_to(holder)?;
        let second = format!("the host's definition of `{name}`");
        if let Some((entry, true)) = self.db.find(namespace, name.as_bytes()) {
            let first = self.db.describe(entry.module);
            let duplicate = LinkError::Duplicate { symbol: name.into(), first, second };
            return Err(Box::new(duplicate).into());
        }
        let module = self.db.add_module(second.into(), namespace)?;
        let symbol = SymbolDef::new(module, false, Value::Address(address), 0);
        self.db.define(name.as_bytes().into(), symbol);
        Ok(module)
    }

    /// What `name` means, unless that is left to the executor's process.
    pub(super) fn lookup(&mut self, namespace: NamespaceId, name: &[u8]) -> Result<Option<Value>> {
        if self.db.find(namespace, name).is_none() {
            self.ask_first(Requester::New, namespace, [name])?;
            if !self.answers_for(Requester::New, namespace).is_empty() {
                self.link(namespace, &Link { required: vec![name.into()], ..Link::new() })?;
            }
        }
        let found = self.db.find(namespace, name);
        found.map(|(entry, _)| self.value_of(name, &entry)).transpose()
    }
}
