//! One link from inputs to executor: resolve and lay out, and after the round trips of a
//! [`PendingLink`], define the names.

use foldhash::HashMap;
use jitscope_linker::arch;
use jitscope_linker::input::{GlobalId, Part};
use jitscope_linker::names::demangled;
use jitscope_linker::plan::{Plan, Substitute};
use jitscope_linker::resolve::{ObjectId, Resolution, Value, resolve};
use jitscope_linker::stubs::{Purpose, StubPlan};
use jitscope_rpc_schema::{ModuleId, Program, Request};
use tracing::debug_span;

use super::claims::defined;
use super::pending_link::{Linked, NewStubs, PendingLink, Receipt};
use super::replace::unlinked_storage;
use super::request::Options;
use super::scope::LinkScope;
use super::state::SessionState;
use super::statistics::timed;
use super::symbol::SymbolDef;
use super::units::Progress;
use crate::error::{Result, SessionError};

impl SessionState {
    /// Links `parts` into `module`, with the answers that it has had, and defines their names.
    pub(super) fn link_parts(
        &mut self,
        module: ModuleId,
        parts: &[&Part],
        required: &[Vec<u8>],
        options: Options,
    ) -> Result<()> {
        let answers = self.answers_of(module)?;
        let parts: Vec<_> =
            parts.iter().copied().chain(answers.iter().flat_map(|it| it.parts())).collect();
        let (pending, mut receipt) =
            (self.plan(module, &parts, required, options)?, Receipt::default());
        let linked = pending.complete(&self.channel, &mut receipt);
        self.note_receipt(receipt, &parts, options);
        self.add_link(module, linked?)
    }

    /// Does all of a link that comes before its round trips.
    pub(super) fn plan<'a>(
        &mut self,
        module: ModuleId,
        parts: &'a [&'a Part],
        required: &'a [Vec<u8>],
        options: Options,
    ) -> Result<PendingLink<'a>> {
        let resolution = self.resolve(module, parts, required, options, true)?;
        if !options.is_program
            && options.executable_stack.is_none()
            && let Some(object) = resolution.objects.iter().find(|it| it.asks_for_executable_stack)
        {
            return Err(SessionError::ExecutableStack(object.file.to_string()).into());
        }
        let later = self.sort_undefined(module, &resolution, required)?;
        // These name their functions' addresses in the first request, so the stubs must be there.
        let mut sections = resolution.objects.iter().flat_map(|object| &object.sections);
        let stubs_come_first = options.replaceable
            && (options.is_program || sections.any(|it| it.has_thread_local_addresses()));
        let (versions, unplaced) = self.versions(module, &resolution, options, stubs_come_first)?;
        let later = self.defer(module, &resolution, later, options)?;

        let scope = LinkScope::new(&self.db, module, options)?;
        let (mut entries, mut substitutes) = (HashMap::default(), Vec::new());
        for (id, global) in resolution.globals() {
            let entry = versions.get(&id).copied().or_else(|| scope.own(global.name));
            let stub = later.get(&id).map(|stub| Substitute::Stub(*stub));
            substitutes.push(stub.or_else(|| entry?.substitute()));
            entries.extend(entry.map(|entry| (global.name, entry)));
        }
        let cpu = arch::cpu(self.db.platform.machine())?;
        let new_stubs = unplaced.map(|(table, functions)| {
            for (index, id) in (0..).zip(&functions) {
                substitutes[id.0 as usize] = Some(Substitute::NewStub(index));
            }
            let plan = StubPlan { cpu, purpose: Purpose::Replaceable, count: functions.len() };
            let functions = functions.into_iter().map(|id| resolution[id].name).collect();
            NewStubs { table, plan, functions }
        });
        let substitute = |id: GlobalId| substitutes[id.0 as usize];
        let lay_out = || Plan::new(resolution, options.debug, substitute);
        let mut plan = timed(&mut self.statistics.layout_time, debug_span!("lay_out"), lay_out)?;

        if options.is_for_lldb {
            plan.describe_for_lldb();
        }
        let comes_first =
            options.is_program && plan.has_free_standing_tls() && !self.has_loaded_any(parts);
        if (options.interpose || options.is_program) && !comes_first {
            plan.resolution.check_interposition()?;
        }
        let program = plan.program.take().map(|program| Program {
            executable_stack: options.executable_stack.unwrap_or(program.executable_stack),
            ..program
        });
        let scope = LinkScope::new(&self.db, module, options)?;
        let used = plan.uses().filter_map(|name| Some((name, scope.entry(name)?.0)));
        for (name, entry) in used.collect::<Vec<_>>() {
            self.db.add_need(module, name, &entry);
        }
        let record = self.db.record(module)?;
        Ok(PendingLink {
            module,
            name: record.name.clone(),
            parts,
            options,
            prepare: self.prepare_request(plan.request(), program, parts),
            plan,
            uses: self.db.new_uses(module)?,
            takeovers: entries.keys().copied().filter(|it| self.takes_over(module, it)).collect(),
            entries,
            new_stubs,
            has_later_start: options.is_program || record.lazy.is_some(),
        })
    }

    pub(super) fn note_receipt(&mut self, receipt: Receipt, parts: &[&Part], options: Options) {
        if receipt.has_loaded_libraries {
            self.note_libraries(parts, options);
        }
        for (module, registry) in receipt.committed {
            self.note_commit(module, registry);
        }
        self.statistics.add_cost(&receipt.cost);
    }

    /// Makes a link that the executor has committed a part of `module`.
    pub(super) fn add_link(&mut self, module: ModuleId, linked: Linked<'_>) -> Result<()> {
        let Linked { entries, startup, takeovers, has_exit_handlers, objects } = linked;
        self.statistics.links += 1;
        self.statistics.objects += objects;
        tracing::info!(module = self.db.describe(module), objects, "linked");
        if let Some(lazy) = &mut self.db.record_mut(module)?.lazy {
            lazy.has_exit_handlers |= has_exit_handlers;
        }
        if !startup.is_empty() {
            self.attempt.pending_start(module).startups.push(startup);
        }
        if !takeovers.is_empty() {
            self.attempt.pending_start(module).takeovers.extend(takeovers);
        }
        self.define_all(module, entries)
    }

    /// Resolves `parts`, once lazy modules have linked the variables that this keeps, and if the
    /// link `is_due`, those that it uses.
    pub(super) fn resolve<'a>(
        &mut self,
        module: ModuleId,
        parts: &[&'a Part],
        required: &'a [Vec<u8>],
        options: Options,
        is_due: bool,
    ) -> Result<Resolution<'a>> {
        loop {
            let scope = LinkScope::new(&self.db, module, options)?;
            let phase = || resolve(self.db.platform.machine(), parts, required, &scope);
            let mut resolution =
                timed(&mut self.statistics.resolve_time, debug_span!("resolve"), phase)?;
            let used = resolution.unlinked().filter(|_| is_due).map(|(name, it)| (name, it.module));
            let mut unlinked: Vec<_> = used.collect();
            if options.replaces {
                unlinked.extend(unlinked_storage(&scope, &resolution));
            }
            if unlinked.is_empty() {
                let new = defined(&resolution).filter(|name| scope.own(name).is_none());
                let holder = self.claims.holder_of(self.db.record(module)?.namespace, new);
                self.attempt.give_way_to(holder)?;
                if options.interpose && !options.is_program && !is_due {
                    resolution.check_interposition()?;
                }
                resolution.share_thread_locals(|name| self.channel.lookup(name).is_ok());
                return Ok(resolution);
            }
            for (name, owner) in unlinked {
                self.materialize(owner, name)?;
            }
        }
    }

    /// Defines the names of a lazy `module` that has linked nothing yet, and leads the stubs of its
    /// replaceable functions to it. Those that replace others wait for its start.
    pub(super) fn publish(
        &mut self,
        module: ModuleId,
        entries: Vec<(&[u8], SymbolDef)>,
    ) -> Result<()> {
        let mut routes = Vec::new();
        for (name, route) in entries.iter().filter_map(|(name, it)| Some((name, it.route()?))) {
            match self.takes_over(module, name) {
                true => self.attempt.pending_start(module).takeovers.push(route),
                false => routes.push(route),
            }
        }
        self.define_all(module, entries)?;
        if routes.is_empty() { Ok(()) } else { self.channel.ask(Request::Route { module, routes }) }
    }

    /// Whether `module` is new, and another has a version of `name`.
    fn takes_over(&self, module: ModuleId, name: &[u8]) -> bool {
        self.attempt.new_module == Some(module)
            && self.db.record(module).is_ok_and(|record| {
                self.db.space(record.namespace).names.versions(name).any(|it| it.module != module)
            })
    }

    fn define_all(&mut self, module: ModuleId, entries: Vec<(&[u8], SymbolDef)>) -> Result<()> {
        let record = self.db.record(module)?;
        let (namespace, is_lazy) = (record.namespace, record.lazy.is_some());
        if !is_lazy {
            self.db.namespaces.get_mut(namespace)?.names.reserve(entries.len());
        }
        for (name, entry) in entries {
            match is_lazy.then(|| self.db.own_mut(module, name)).flatten() {
                Some(own) => *own = entry,
                None => self.db.define(name.into(), entry),
            }
        }
        Ok(())
    }

    /// Links `roots` of a lazy module, what they need and the answers that it has had, as one link.
    pub(super) fn link_units(
        &mut self,
        module: ModuleId,
        roots: Vec<ObjectId>,
        required: &[Vec<u8>],
    ) -> Result<()> {
        let lazy = self.lazy(module)?;
        let linking = lazy.begin_linking(roots);
        if linking.is_empty() && required.is_empty() {
            return Ok(());
        }
        let objects = linking.iter().map(|object| &lazy.units[object.0 as usize].part);
        let parts: Vec<_> = objects.chain(&lazy.libraries).cloned().collect();
        // What it replaces was settled when the module was made.
        let options = Options { replaces: false, ..lazy.options };
        let outcome = self.link_parts(module, &Vec::from_iter(&parts), required, options);

        let lazy = self.lazy(module)?;
        let progress = if outcome.is_ok() { Progress::Linked } else { Progress::Waiting };
        linking.iter().for_each(|object| lazy.units[object.0 as usize].progress = progress);
        outcome
    }

    /// Links the object of `module` that defines `name`, unless that has been done.
    pub(super) fn materialize(&mut self, module: ModuleId, name: &[u8]) -> Result<Value> {
        let entry = |state: &mut Self| state.db.own_mut(module, name).copied();
        let object = entry(self).and_then(|entry| entry.object).ok_or(SessionError::NoModule)?;
        if self.lazy(module)?.units.iter().any(|unit| unit.progress == Progress::Linking) {
            return Err(SessionError::LazyCycle(self.db.describe(module)).into());
        }
        self.link_units(module, vec![object], &[])?;
        let value = entry(self).map(|entry| entry.value).filter(|value| *value != Value::Unlinked);
        Ok(value.ok_or_else(|| SessionError::NoSymbol(demangled(name)))?)
    }
}
