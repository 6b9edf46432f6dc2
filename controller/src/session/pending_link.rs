//! The part of a link that needs nothing of the session's state: prepare, relocate and commit.
//!
//! Both round trips are here, so other threads can plan their links meanwhile.

use std::mem;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jitscope_linker::image::{LinkedImage, Startup};
use jitscope_linker::input::Part;
use jitscope_linker::plan::Plan;
use jitscope_linker::resolve::{Export, LibrarySymbols};
use jitscope_linker::stubs::StubPlan;
use jitscope_rpc_schema::{
    Action, AllocationId, Batch, ModuleId, Prepare, Prepared, Registry, Request, Route,
};
use tracing::debug_span;

use super::channel::{Answers, Channel};
use super::commit::CommitPayload;
use super::request::Options;
use super::statistics::{Statistics, timed};
use super::symbol::{Identity, SymbolDef};
use crate::error::Result;

/// A link that is laid out. The modules that it uses cannot be unloaded.
pub(super) struct PendingLink<'a> {
    pub(super) module: ModuleId,
    pub(super) name: Arc<str>,
    pub(super) parts: &'a [&'a Part],
    pub(super) options: Options,
    pub(super) plan: Plan<'a>,
    pub(super) prepare: Request,
    pub(super) uses: Vec<ModuleId>,
    /// The definitions of a replaceable or lazy module, which lack only their values.
    pub(super) entries: HashMap<&'a [u8], SymbolDef>,
    pub(super) new_stubs: Option<NewStubs<'a>>,
    /// The functions that it takes from other modules.
    pub(super) takeovers: HashSet<&'a [u8]>,
    /// Whether those must wait for a start even if this link has nothing to run.
    pub(super) has_later_start: bool,
}

/// The table for a link's functions that have no stub yet. It travels with the link.
pub(super) struct NewStubs<'a> {
    pub(super) table: ModuleId,
    pub(super) plan: StubPlan,
    pub(super) functions: Vec<&'a [u8]>,
}

/// What the executor has done for a link, which counts even if that fails.
#[derive(Default)]
pub(super) struct Receipt {
    pub(super) has_loaded_libraries: bool,
    pub(super) committed: Vec<(ModuleId, Registry)>,
    pub(super) cost: Statistics,
}

/// A link that has only to be committed.
pub(super) struct Relocated<'a> {
    pub(super) name: Arc<str>,
    /// Its memory, and before that any for its stubs.
    pub(super) reserved: Vec<(ModuleId, AllocationId)>,
    /// A commit for each of those, and then the routes if there are any.
    pub(super) steps: Vec<Request>,
    pub(super) linked: Linked<'a>,
}

/// What a link adds to its module.
pub(super) struct Linked<'a> {
    pub(super) entries: Vec<(&'a [u8], SymbolDef)>,
    pub(super) startup: Startup,
    /// The routes that wait for the start.
    pub(super) takeovers: Vec<Route>,
    pub(super) has_exit_handlers: bool,
    pub(super) objects: u64,
}

impl<'a> PendingLink<'a> {
    pub(super) fn complete(self, channel: &Channel, receipt: &mut Receipt) -> Result<Linked<'a>> {
        self.relocate(channel, receipt)?.commit(channel, receipt)
    }

    pub(super) fn relocate(
        mut self,
        channel: &Channel,
        receipt: &mut Receipt,
    ) -> Result<Relocated<'a>> {
        let mut steps = vec![mem::replace(&mut self.prepare, Request::Flush)];
        steps.extend(self.new_stubs.as_ref().map(|stubs| {
            Request::Prepare(Prepare { near: vec![Batch::PREVIOUS_MEMORY], ..stubs.plan.request() })
        }));
        let ask = || channel.ask_all(Batch::of(steps));
        let answers = timed(&mut receipt.cost.prepare_time, debug_span!("prepare"), ask);
        let mut answers = answers.map_err(|cause| cause.blaming(&self.name))?;
        let prepared: Prepared = answers.step().map_err(|cause| cause.blaming(&self.name))?;
        receipt.has_loaded_libraries = true;
        let mut reserved = vec![(self.module, prepared.allocation)];
        let stubs = self.place_stubs(&mut answers, &mut reserved, &mut receipt.cost);
        let name = Arc::clone(&self.name);
        match stubs.and_then(|stubs| self.finish(&prepared, stubs, &mut receipt.cost)) {
            Ok((steps, linked)) => Ok(Relocated { name, reserved, steps, linked }),
            Err(error) => {
                channel.abandon(reserved.into_iter().map(|(_, allocation)| allocation));
                Err(error)
            }
        }
    }

    /// Gives the new stubs their addresses, and returns the commit of their table.
    fn place_stubs(
        &mut self,
        answers: &mut Answers,
        reserved: &mut Vec<(ModuleId, AllocationId)>,
        cost: &mut Statistics,
    ) -> Result<Option<Request>> {
        let Some(NewStubs { table, plan, functions }) = self.new_stubs.take() else {
            return Ok(None);
        };
        let prepared: Prepared = answers.step().map_err(|cause| cause.blaming(&self.name))?;
        let memory = (table, prepared.allocation);
        reserved.insert(0, memory);
        let made = plan.finish(&prepared)?;
        for (name, &stub) in functions.into_iter().zip(&made.stubs) {
            let identity = Some(Identity::Function { stub, table });
            self.entries.entry(name).and_modify(|entry| entry.identity = identity);
            self.plan.new_stubs.push(stub.address);
        }
        self.uses.push(table);
        let payload = CommitPayload::of_stubs(made, self.options);
        Ok(Some(Request::Commit(payload.into_commit(memory, Vec::new(), self.options, cost))))
    }

    fn finish(
        self,
        prepared: &Prepared,
        stubs: Option<Request>,
        cost: &mut Statistics,
    ) -> Result<(Vec<Request>, Linked<'a>)> {
        let Self { module, plan, options, .. } = self;
        let objects = plan.resolution.objects.len() as u64;
        let relocate = || LinkedImage::new(plan, prepared);
        let mut image = timed(&mut cost.relocate_time, debug_span!("relocate"), relocate)?;
        let entry = |export: &Export<'a>| {
            let plain = SymbolDef::new(module, export.hidden, export.value, export.size);
            let known = self.entries.get(export.name).copied().unwrap_or(plain);
            (export.name, SymbolDef { value: export.value, ..known })
        };
        let entries: Vec<_> = image.exports.iter().map(entry).collect();
        let payload = take_payload(&mut image, &entries, self.parts, options);
        let commit = payload.into_commit((module, prepared.allocation), self.uses, options, cost);

        let (mut routes, mut takeovers) = (Vec::new(), Vec::new());
        let has_start = self.has_later_start || !image.startup.is_empty();
        for (name, entry) in &entries {
            let must_wait = has_start && self.takeovers.contains(name);
            if must_wait { &mut takeovers } else { &mut routes }.extend(entry.route());
        }
        let route = (!routes.is_empty()).then_some(Request::Route { module, routes });
        let steps = stubs.into_iter().chain([Request::Commit(commit)]).chain(route).collect();
        let (startup, has_exit_handlers) = (image.startup, image.dso_handle.is_some());
        Ok((steps, Linked { entries, startup, takeovers, has_exit_handlers, objects }))
    }
}

impl<'a> Relocated<'a> {
    fn commit(self, channel: &Channel, receipt: &mut Receipt) -> Result<Linked<'a>> {
        let Self { name, reserved, steps, linked } = self;
        let has_routes = steps.len() > reserved.len();
        let ask = || channel.ask_all(Batch::of(steps));
        let answers = timed(&mut receipt.cost.commit_time, debug_span!("commit"), ask);
        let outcome = answers.and_then(|mut answers| {
            for &(module, _) in &reserved {
                receipt.committed.push((module, answers.step()?));
            }
            if has_routes { answers.step() } else { Ok(()) }
        });
        if outcome.is_err() {
            channel.abandon(reserved[receipt.committed.len()..].iter().map(|it| it.1));
        }
        outcome.map(|()| linked).map_err(|cause| cause.blaming(&name))
    }
}

/// Moves the bulk of `image` out. Libraries among `parts` may be pointed at its `entries`.
fn take_payload<'a>(
    image: &mut LinkedImage<'a>,
    entries: &[(&'a [u8], SymbolDef)],
    parts: &[&Part],
    options: Options,
) -> CommitPayload {
    let public = |(export, (_, entry)): (&Export<'a>, &(_, SymbolDef))| Export {
        value: entry.public().0,
        ..*export
    };
    let replaced = (options.interpose && !options.is_program).then(|| {
        LibrarySymbols::among(parts).replaced_by(image.exports.iter().zip(entries).map(public))
    });
    let early = options.is_program.then(|| image.startup.take_preinitializers());
    // Undone in reverse: destructors, libraries, unwind tables, debugger.
    let actions = [
        image.unwind_table.clone().map(Action::UnwindTable),
        replaced.filter(|it| !it.is_empty()).map(Action::Interpose),
        image.dso_handle.map(Action::ExitHandlers),
        early.filter(|it| !it.is_empty()).map(Action::Preinitializers),
        Some(mem::take(&mut image.debug_addresses))
            .filter(|it| !it.is_empty())
            .map(Action::DebugAddresses),
    ];
    CommitPayload {
        segments: mem::take(&mut image.segments),
        debug_object: image.debug_object.take(),
        actions: actions.into_iter().flatten().collect(),
    }
}
