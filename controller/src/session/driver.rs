//! What is done between holds of a session's lock: asking callbacks, waiting for other links, and
//! running constructors.

use std::mem;
use std::sync::Arc;

use jitscope_debug_object::Machine;
use jitscope_linker::input::{Object, Part};
use jitscope_linker::names::demangled;
use jitscope_linker::resolve::Value;
use jitscope_rpc_schema::{Batch, ExecutorAddr, Fault, ModuleId, Request};

use super::channel::Channel;
use super::locked::{Locked, StateLock};
use super::queries::{Answers, Definition, Query, Requester};
use super::query_locks::QueryLocks;
use super::start;
use super::state::SessionState;
use super::symbol::{Name, NamespaceId};
use crate::error::{Result, SessionError};
use crate::input::Input;

pub(super) struct Driver {
    pub(super) channel: Arc<Channel>,
    state: StateLock,
    query_locks: QueryLocks,
}

impl Driver {
    pub(super) fn new(machine: Machine, channel: Arc<Channel>) -> Self {
        let state = StateLock::new(SessionState::new(machine, Arc::clone(&channel)));
        Self { channel, state, query_locks: QueryLocks::default() }
    }

    pub(super) fn state(&self) -> Locked<'_> {
        self.state.lock()
    }

    /// Sends unloads or a flush in one round trip. One that fails does not hold up the others.
    pub(super) fn change_registry(&self, requests: Vec<Request>) -> Result<()> {
        let count = requests.len();
        let mut answers = self.channel.ask_all(Batch { steps: Vec::new(), cleanup: requests })?;
        let mut state = self.state();
        (0..count).try_for_each(|_| answers.cleanup().map(|registry| state.note(registry)))
    }

    /// Does `step`, and again after each query that it raises or link that is in its way. Starts what
    /// it has linked.
    pub(super) fn attempt<T>(
        &self,
        mut step: impl FnMut(&mut Locked<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut answers = Answers::default();
        loop {
            let mut state = self.state();
            state.attempt.answers = Some(answers);
            let outcome = step(&mut state);
            let attempt = mem::take(&mut state.attempt);
            let blocker = attempt.blocker.filter(|_| outcome.is_err());
            state.await_links(blocker.as_slice());
            drop(state);
            start::run(&self.channel, attempt.starts, Vec::new(), None)?;
            answers = attempt.answers.unwrap_or_default();
            match attempt.query {
                Some(query) => self.answer(query, &mut answers)?,
                None if blocker.is_some() => {}
                None => return outcome,
            }
        }
    }

    /// As [`Self::attempt`], for a step that is about one name, which a callback may have to supply.
    fn attempt_for<T>(
        &self,
        namespace: NamespaceId,
        name: &[u8],
        mut step: impl FnMut(&mut Locked<'_>) -> Result<T>,
    ) -> Result<T> {
        let state = self.state();
        let is_open = state.has_generator(namespace) && state.db.find(namespace, name).is_none();
        drop(state);
        match is_open.then(|| self.query_locks.take((namespace, name.into()))) {
            // The callback itself wants to know, and must not be asked again.
            Some(None) => self.attempt(|state| {
                state.attempt.answers = None;
                step(state)
            }),
            _guard => self.attempt(step),
        }
    }

    pub(super) fn lookup(&self, namespace: NamespaceId, name: &[u8]) -> Result<Option<Value>> {
        self.attempt_for(namespace, name, |state| state.lookup(namespace, name))
    }

    fn answer(
        &self,
        Query { requester, namespace, names }: Query,
        answers: &mut Answers,
    ) -> Result<()> {
        let state = self.state();
        let generators: Vec<_> =
            state.db.generators(namespace).map(|(id, it)| (id, Arc::clone(it))).collect();
        drop(state);
        for name in names {
            let is_new = answers.settled.insert((requester, name.clone()));
            let (Ok(text), true) = (str::from_utf8(&name), is_new) else { continue };
            for (home, generator) in &generators {
                if self.state().db.find(namespace, &name).is_some() {
                    break;
                }
                match generator(text)? {
                    Definition::Nothing => continue,
                    // If another thread has defined it meanwhile, that stands.
                    Definition::Address(address) => {
                        drop(self.attempt(|state| state.define(*home, text, address)))
                    }
                    Definition::Object(input) if *home == namespace => {
                        note(answers, requester, &name, input)?
                    }
                    // It cannot join a module of another namespace, so it becomes one there.
                    Definition::Object(input) => drop(self.attempt(|state| {
                        if let Some(answers) =
                            state.attempt.answers.as_mut().filter(|it| it.objects.is_empty())
                        {
                            note(answers, Requester::New, &name, input.clone())?;
                        }
                        state.lookup(*home, &name)
                    })?),
                }
                break;
            }
        }
        Ok(())
    }

    /// Links the function of a lazy stub that has been called. A failure goes to the module's handler.
    pub(super) fn link_lazily(
        &self,
        module: ModuleId,
        slot: ExecutorAddr,
    ) -> Result<ExecutorAddr, Fault> {
        self.link_slot(module, slot).map_err(|error| {
            let on_failure = self.state().lazy(module).map(|lazy| Arc::clone(&lazy.on_failure));
            if let Ok(report) = on_failure {
                report(&error);
            }
            Fault(error.to_string())
        })
    }

    fn link_slot(&self, module: ModuleId, slot: ExecutorAddr) -> Result<ExecutorAddr> {
        let mut state = self.state();
        let name = state.name_of_slot(module, slot)?;
        let namespace = state.db.record(module)?.namespace;
        drop(state);
        let function =
            self.attempt_for(namespace, &name, |state| state.link_function(module, &name));
        function.map_err(|cause| SessionError::Lazy { symbol: demangled(&name), cause }.into())
    }
}

/// Keeps `input` as the answer for `name`, so that nothing else that it defines is asked for.
fn note(answers: &mut Answers, requester: Requester, name: &Name, input: Input) -> Result<()> {
    if let [Part::Object(file)] = input.parts() {
        let object = Object::parse(file)?;
        if !object.definitions().any(|symbol| *symbol.name == **name) {
            let (symbol, file) = (demangled(name), file.to_string());
            return Err(SessionError::WrongAnswer { symbol, file }.into());
        }
        answers.settled.extend(object.definitions().map(|symbol| (requester, symbol.name.into())));
    }
    answers.settled.insert((requester, name.clone()));
    answers.objects.push((requester, name.clone(), input));
    Ok(())
}
