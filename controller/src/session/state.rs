//! A session's state, and how it reserves, fills and frees the executor's memory.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jitscope_debug_object::{DebugObject, Machine};
use jitscope_linker::arch;
use jitscope_linker::input::Part;
use jitscope_linker::plan::DebugInfo;
use jitscope_linker::stubs::{Purpose, Stub, StubPlan};
use jitscope_rpc_schema::{
    Action, AutoRegister, ByteBuf, Commit, ExecutorAddr, ModuleId, Prepare, Prepared, Program,
    Registry, Request, Segment, Segments,
};
use tracing::debug_span;

use super::channel::Channel;
use super::queries::{Answers, Query, Requester};
use super::request::Options;
use super::start::{PendingStart, PendingStarts};
use super::statistics::{Statistics, timed};
use super::symbol_db::SymbolDb;
use super::units::Lazy;
use crate::error::{Error, ErrorKind, Result, SessionError};
use crate::input::Platform;

/// It is locked for the whole of a link, which runs none of the linked code.
pub(super) struct SessionState {
    pub(super) channel: Arc<Channel>,
    pub(super) db: SymbolDb,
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
    pub(super) starts: PendingStarts,
}

impl Attempt {
    pub(super) fn requester(&self, module: ModuleId) -> Requester {
        if self.new_module == Some(module) { Requester::New } else { Requester::Loaded(module) }
    }

    pub(super) fn pending_start(&mut self, module: ModuleId) -> &mut PendingStart {
        self.starts.entry(module).or_default()
    }
}

/// What a link puts in the memory that was prepared for it.
pub(super) struct CommitPayload {
    pub(super) segments: Segments<Vec<u8>>,
    pub(super) debug_object: Option<DebugObject>,
    /// Those after the debug object's. They are undone in reverse.
    pub(super) actions: Vec<Action>,
}

impl SessionState {
    pub(super) fn new(machine: Machine, channel: Arc<Channel>) -> Self {
        let (deferred, blocks, statistics, attempt, libraries) = Default::default();
        let db = SymbolDb::new(Platform::new(machine, None));
        Self { channel, db, deferred, blocks, statistics, attempt, libraries }
    }

    /// Sends `request`, along with those shared libraries among `parts` that are new.
    pub(super) fn prepare(
        &mut self,
        mut request: Prepare,
        program: Option<Program>,
        parts: &[&Part],
    ) -> Result<Prepared> {
        let new: Vec<_> =
            Part::shared(parts).filter(|library| !self.libraries.contains(&library.path)).collect();
        request.libraries = new.iter().map(|library| library.request()).collect();
        let request = match program {
            Some(program) => {
                let library_folders = self.attempt.library_folders.clone();
                Request::PrepareProgram(request, Box::new(Program { library_folders, ..program }))
            }
            None => Request::Prepare(request),
        };
        let ask = || self.channel.ask(request);
        let prepared = timed(&mut self.statistics.prepare_time, debug_span!("prepare"), ask)?;
        self.libraries.extend(new.iter().map(|library| library.path.clone()));
        Ok(prepared)
    }

    pub(super) fn has_loaded_any(&self, parts: &[&Part]) -> bool {
        Part::shared(parts).any(|library| self.libraries.contains(&library.path))
    }

    /// Commits `payload` to `module`, or gives up the reservation.
    pub(super) fn commit(
        &mut self,
        module: ModuleId,
        prepared: &Prepared,
        CommitPayload { mut segments, debug_object, mut actions }: CommitPayload,
        auto_register: AutoRegister,
    ) -> Result<()> {
        let [code, constants, variables] = Segment::ALL.map(|it| segments[it].len() as u64);
        if let Some(bytes) = debug_object.map(|object| object.to_bytes()) {
            self.statistics.debug_bytes += bytes.len() as u64;
            actions.insert(0, Action::DebugObject { bytes: bytes.into(), auto_register });
        }
        let is_loaded = |id: &_| self.db.record(*id).is_ok_and(|it| it.committed);
        let uses = self.db.record(module)?.new_needs.iter().copied().filter(is_loaded).collect();
        let contents = Segments::from_fn(|segment| mem::take(&mut segments[segment]).into());
        let commit = Commit { allocation: prepared.allocation, module, uses, contents, actions };
        let ask = || self.channel.ask(Request::Commit(commit));
        let registry = timed(&mut self.statistics.commit_time, debug_span!("commit"), ask);
        let registry = registry.inspect_err(|_| self.channel.abandon(prepared));
        self.note(registry.map_err(|cause| self.blame(module, cause))?);
        self.statistics.code_bytes += code;
        self.statistics.data_bytes += constants + variables;
        let record = self.db.record_mut(module)?;
        (record.committed, record.new_needs) = (true, Vec::new());
        Ok(())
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
        let prepared = self.prepare(request, program, parts)?;
        let is_described = count > 0 && options.debug.info != DebugInfo::None;
        let table = plan.finish(&prepared).inspect_err(|_| self.channel.abandon(&prepared))?;
        let payload = CommitPayload {
            segments: table.segments,
            debug_object: is_described.then_some(table.debug_object),
            actions: vec![Action::UnwindTable(table.unwind_table)],
        };
        self.commit(module, &prepared, payload, options.auto_register).map(|()| table.stubs)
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
        // Replies to unloads and flushes arrive unlocked, and so in any order.
        if registry.rendezvous >= statistics.rendezvous {
            statistics.rendezvous = registry.rendezvous;
            statistics.entries = registry.entries;
            statistics.registered_bytes = registry.bytes;
        }
    }

    /// The executor knows no file names, so its refusals get one here.
    pub(super) fn blame(&self, module: ModuleId, cause: Error) -> Error {
        match cause.kind() {
            ErrorKind::Refused => {
                SessionError::Link { file: self.db.describe(module), cause }.into()
            }
            _ => cause,
        }
    }
}
