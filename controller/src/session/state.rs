//! A session's state, and how it reserves, fills and frees the executor's memory.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jitscope_debug_object::Machine;
use jitscope_linker::arch;
use jitscope_linker::input::Part;
use jitscope_linker::stubs::{Purpose, Stub, StubPlan};
use jitscope_rpc_schema::{
    AutoRegister, ByteBuf, ExecutorAddr, ModuleId, Prepare, Prepared, Program, Registry, Request,
};
use tracing::debug_span;

use super::channel::Channel;
use super::claims::Claims;
use super::commit::CommitPayload;
use super::queries::{Answers, Query, Requester};
use super::request::Options;
use super::start::{PendingStart, PendingStarts};
use super::statistics::{Statistics, timed};
use super::symbol_db::SymbolDb;
use super::units::Lazy;
use crate::error::{Result, SessionError};
use crate::input::Platform;

/// None of the linked code runs while it is locked.
pub(super) struct SessionState {
    pub(super) channel: Arc<Channel>,
    pub(super) db: SymbolDb,
    pub(super) claims: Claims,
    /// The start-up work that links left for later.
    pub(super) deferred: PendingStarts,
    /// What `Session::allocate` gave out.
    pub(super) blocks: HashMap<ExecutorAddr, ModuleId>,
    pub(super) statistics: Statistics,
    pub(super) attempt: Attempt,
    /// The shared libraries that the executor has loaded.
    libraries: HashSet<PathBuf>,
}

/// What goes into and comes out of one hold of the lock.
#[derive(Default)]
pub(super) struct Attempt {
    /// `None` if the caller cannot make queries.
    pub(super) answers: Option<Answers>,
    pub(super) new_module: Option<ModuleId>,
    pub(super) library_folders: Vec<ByteBuf>,
    pub(super) query: Option<Query>,
    /// The link that has to end before the next try.
    pub(super) blocker: Option<ModuleId>,
    pub(super) starts: PendingStarts,
}

impl Attempt {
    pub(super) fn requester(&self, module: ModuleId) -> Requester {
        if self.new_module == Some(module) { Requester::New } else { Requester::Loaded(module) }
    }

    /// Stops the attempt if another link is the `holder` of a name that it would define.
    pub(super) fn give_way_to(&mut self, holder: Option<ModuleId>) -> Result<()> {
        self.blocker = holder.or(self.blocker);
        if holder.is_some() { Err(SessionError::Postponed.into()) } else { Ok(()) }
    }

    pub(super) fn pending_start(&mut self, module: ModuleId) -> &mut PendingStart {
        self.starts.entry(module).or_default()
    }
}

impl SessionState {
    pub(super) fn new(machine: Machine, channel: Arc<Channel>) -> Self {
        let (claims, deferred, blocks, statistics, attempt, libraries) = Default::default();
        let db = SymbolDb::new(Platform::new(machine, None));
        Self { channel, db, claims, deferred, blocks, statistics, attempt, libraries }
    }

    /// `request`, along with those shared libraries among `parts` that are new.
    pub(super) fn prepare_request(
        &self,
        mut request: Prepare,
        program: Option<Program>,
        parts: &[&Part],
    ) -> Request {
        let new = Part::shared(parts).filter(|library| !self.libraries.contains(&library.path));
        request.libraries = new.map(|library| library.request()).collect();
        match program {
            Some(program) => {
                let library_folders = self.attempt.library_folders.clone();
                Request::PrepareProgram(request, Box::new(Program { library_folders, ..program }))
            }
            None => Request::Prepare(request),
        }
    }

    /// Notes that the executor has prepared a link of `parts`.
    pub(super) fn note_libraries(&mut self, parts: &[&Part], options: Options) {
        let before = self.libraries.len();
        self.libraries.extend(Part::shared(parts).map(|library| library.path.clone()));
        if self.libraries.len() > before || options.is_program {
            self.channel.forget_host_symbols();
        }
    }

    pub(super) fn has_loaded_any(&self, parts: &[&Part]) -> bool {
        Part::shared(parts).any(|library| self.libraries.contains(&library.path))
    }

    pub(super) fn note_commit(&mut self, module: ModuleId, registry: Registry) {
        self.note(registry);
        if let Ok(record) = self.db.record_mut(module) {
            (record.committed, record.new_needs) = (true, Vec::new());
        }
    }

    /// Adds a table of `count` stubs to `module`, and loads the shared libraries among `parts`.
    pub(super) fn add_stubs(
        &mut self,
        module: ModuleId,
        purpose: Purpose,
        count: usize,
        parts: &[&Part],
        options: Options,
    ) -> Result<Vec<Stub>> {
        let plan = StubPlan { cpu: arch::cpu(self.db.platform.machine())?, purpose, count };
        let mut request = plan.request();
        request.near.extend(options.stays_low.then_some(ExecutorAddr(0)));
        let executable_stack = options.executable_stack == Some(true);
        let program =
            options.is_program.then(|| Program { executable_stack, ..Program::default() });
        let (request, uses) =
            (self.prepare_request(request, program, parts), self.db.new_uses(module)?);
        let ask = || self.channel.ask(request);
        let prepared: Prepared =
            timed(&mut self.statistics.prepare_time, debug_span!("prepare"), ask)?;
        self.note_libraries(parts, options);

        let abandon = || self.channel.abandon([prepared.allocation]);
        let table = plan.finish(&prepared).inspect_err(|_| abandon())?;
        let (stubs, memory) = (table.stubs.clone(), (module, prepared.allocation));
        let payload = CommitPayload::of_stubs(table, options);
        let commit = payload.into_commit(memory, uses, options, &mut self.statistics);
        let ask = || self.channel.ask(Request::Commit(commit));
        let registry = timed(&mut self.statistics.commit_time, debug_span!("commit"), ask);
        let registry = registry.inspect_err(|_| abandon());
        let registry = registry.map_err(|cause| cause.blaming(&self.db.describe(module)))?;
        self.note_commit(module, registry);
        Ok(stubs)
    }

    /// Takes `module` out of the database, and returns the requests that free what it held. Those
    /// run destructors.
    pub(super) fn remove(
        &mut self,
        module: ModuleId,
        auto_register: AutoRegister,
    ) -> Result<Vec<Request>> {
        self.deferred.remove(&module);
        self.attempt.starts.remove(&module);
        let removal = self.db.remove(module);
        // Under the lock, or the last borrower's unloading could overtake it.
        if let Some(module) = removal.retired {
            let registry = self.channel.ask(Request::Retire { module, auto_register })?;
            self.note(registry);
        }
        let unload = |module| Request::Unload { module, auto_register };
        Ok(removal.freed.into_iter().map(unload).collect())
    }

    pub(super) fn lazy(&mut self, module: ModuleId) -> Result<&mut Lazy> {
        Ok(self.db.record_mut(module)?.lazy.as_deref_mut().ok_or(SessionError::NoModule)?)
    }

    pub(super) fn note(&mut self, registry: Registry) {
        let statistics = &mut self.statistics;
        // Replies arrive unlocked, and so in any order.
        if registry.rendezvous >= statistics.rendezvous {
            statistics.rendezvous = registry.rendezvous;
            statistics.entries = registry.entries;
            statistics.registered_bytes = registry.bytes;
        }
    }
}
