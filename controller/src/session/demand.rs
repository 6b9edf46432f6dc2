//! Which of a link's undefined names are asked for now, and which at their first call.

use foldhash::HashMap;
use jitscope_linker::input::GlobalId;
use jitscope_linker::plan::is_linker_defined;
use jitscope_linker::resolve::{Definition, Resolution};
use jitscope_linker::stubs::Purpose;
use jitscope_rpc_schema::{ExecutorAddr, ModuleId};

use super::queries::{Query, Requester};
use super::request::Options;
use super::state::SessionState;
use super::symbol::{Name, NamespaceId};
use crate::error::{Result, SessionError};
use crate::input::Input;

/// A plug-in's constructor runs under the loader's lock, which a link needs. So a lazy program's
/// first call of one of these links all the rest.
pub(super) fn opens_libraries(name: &[u8]) -> bool {
    matches!(name, b"dlopen" | b"dlmopen")
}

impl SessionState {
    /// The objects that were answers for `module`, unless their names have been defined since.
    pub(super) fn answers_for(&self, requester: Requester, namespace: NamespaceId) -> Vec<Input> {
        let objects = self.attempt.answers.iter().flat_map(|answers| &answers.objects);
        let due = objects
            .filter(|(its, name, _)| *its == requester && self.db.find(namespace, name).is_none());
        due.map(|(.., input)| input.clone()).collect()
    }

    /// As [`Self::answers_for`], for a module that has a record.
    pub(super) fn answers_of(&self, module: ModuleId) -> Result<Vec<Input>> {
        Ok(self.answers_for(self.attempt.requester(module), self.db.record(module)?.namespace))
    }

    /// Stops the attempt if any of `names` has yet to be asked for.
    pub(super) fn ask_first<'n>(
        &mut self,
        requester: Requester,
        namespace: NamespaceId,
        names: impl IntoIterator<Item = &'n [u8]>,
    ) -> Result<()> {
        let answers = self.attempt.answers.as_ref();
        let Some(answers) = answers.filter(|_| self.has_generator(namespace)) else {
            return Ok(());
        };
        let is_open = |name: &Name| !answers.settled.contains(&(requester, name.clone()));
        let names: Vec<_> = names.into_iter().map(Name::from).filter(is_open).collect();
        if names.is_empty() {
            return Ok(());
        }
        self.attempt.query = Some(Query { requester, namespace, names });
        Err(SessionError::Postponed.into())
    }

    pub(super) fn has_generator(&self, namespace: NamespaceId) -> bool {
        self.db.generators(namespace).next().is_some()
    }

    /// Has the undefined names asked for. Those that a lazy module only calls are returned instead.
    pub(super) fn sort_undefined(
        &mut self,
        module: ModuleId,
        resolution: &Resolution<'_>,
        required: &[Vec<u8>],
    ) -> Result<Vec<GlobalId>> {
        let record = self.db.record(module)?;
        let namespace = record.namespace;
        let lazy = record.lazy.as_ref().filter(|lazy| lazy.can_call_back);
        let (can_wait, is_program) = (lazy.is_some(), lazy.is_some_and(|it| it.options.is_program));
        let imports =
            resolution.globals().filter(|(_, it)| matches!(it.definition, Definition::None));
        let openers = imports.filter(|(_, it)| is_program && opens_libraries(it.name));
        let mut later: Vec<_> = openers.map(|(id, _)| id).collect();
        if !self.has_generator(namespace) {
            return Ok(later);
        }
        let mut is_only_called = HashMap::default();
        for reference in resolution.objects.iter().flat_map(|object| object.references()) {
            *is_only_called.entry(reference.global).or_insert(true) &= reference.is_call;
        }
        let mut now = Vec::new();
        for (id, global) in resolution.globals() {
            let is_open = global.wanted
                && matches!(global.definition, Definition::None)
                && !(is_program && opens_libraries(global.name))
                && !is_linker_defined(global.name)
                && !resolution.shared.defines(global.name);
            match is_only_called.get(&id) {
                _ if !is_open => {}
                Some(true) if can_wait && resolution.cpu.can_be_lazy(global.name) => later.push(id),
                None if !required.iter().any(|name| name == global.name) => {}
                _ => now.push(global.name),
            }
        }
        self.ask_first(self.attempt.requester(module), namespace, now).map(|()| later)
    }

    /// Gives each of `functions` a stub whose first call asks for it.
    pub(super) fn defer(
        &mut self,
        module: ModuleId,
        resolution: &Resolution<'_>,
        functions: Vec<GlobalId>,
        options: Options,
    ) -> Result<HashMap<GlobalId, ExecutorAddr>> {
        if functions.is_empty() {
            return Ok(HashMap::default());
        }
        let stubs = self.add_stubs(module, Purpose::Lazy, functions.len(), &[], options)?;
        let stubs = || functions.iter().zip(&stubs);
        self.lazy(module)?
            .slots
            .extend(stubs().map(|(id, it)| (it.slot, resolution[*id].name.into())));
        Ok(stubs().map(|(id, stub)| (*id, stub.address)).collect())
    }
}
