//! One link from inputs to executor: resolve, lay out, prepare, relocate, commit.

use std::mem;

use jitscope_linker::image::LinkedImage;
use jitscope_linker::input::Part;
use jitscope_linker::names::demangled;
use jitscope_linker::plan::{Plan, Substitute};
use jitscope_linker::resolve::{Export, LibrarySymbols, ObjectId, Resolution, Value, resolve};
use jitscope_rpc_schema::{Action, ModuleId, Program, Request};
use tracing::debug_span;

use super::replace::unlinked_storage;
use super::request::Options;
use super::scope::LinkScope;
use super::state::{CommitPayload, SessionState};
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
        let namespace = self.db.record(module)?.namespace;
        let answers = self.answers_for(self.attempt.requester(module), namespace);
        let parts: Vec<_> =
            parts.iter().copied().chain(answers.iter().flat_map(|it| it.parts())).collect();
        let resolution = self.resolve(module, &parts, required, options, true)?;
        if !options.is_program
            && options.executable_stack.is_none()
            && let Some(object) = resolution.objects.iter().find(|it| it.asks_for_executable_stack)
        {
            return Err(SessionError::ExecutableStack(object.file.to_string()).into());
        }
        let later = self.sort_undefined(module, &resolution, required)?;
        let versions = self.versions(module, &resolution, options)?;
        let later = self.defer(module, &resolution, later, options)?;

        let scope = LinkScope::new(&self.db, module, options)?;
        let substitute = |(id, name)| match later.get(&id) {
            Some(stub) => Some(Substitute::Stub(*stub)),
            None => versions.get(&id).copied().or_else(|| scope.own(name))?.substitute(),
        };
        let substitutes: Vec<_> =
            resolution.globals().map(|(id, it)| substitute((id, it.name))).collect();
        let versions: foldhash::HashMap<_, _> =
            versions.iter().map(|(id, it)| (resolution[*id].name, *it)).collect();
        let lay_out = || Plan::new(resolution, options.debug, |id| substitutes[id.0 as usize]);
        let mut plan = timed(&mut self.statistics.layout_time, debug_span!("lay_out"), lay_out)?;

        if options.is_for_lldb {
            plan.describe_for_lldb();
        }
        let comes_first =
            options.is_program && plan.has_free_standing_tls() && !self.has_loaded_any(&parts);
        if (options.interpose || options.is_program) && !comes_first {
            plan.resolution.check_interposition()?;
        }
        let program = plan.program.take().map(|program| Program {
            executable_stack: options.executable_stack.unwrap_or(program.executable_stack),
            ..program
        });
        let prepared = self
            .prepare(plan.request(), program, &parts)
            .map_err(|cause| self.blame(module, cause))?;
        let objects = plan.resolution.objects.len() as u64;
        let relocate = || LinkedImage::new(plan, &prepared);
        let image = timed(&mut self.statistics.relocate_time, debug_span!("relocate"), relocate);
        let mut image = image.inspect_err(|_| self.channel.abandon(&prepared))?;
        let scope = LinkScope::new(&self.db, module, options)?;
        let entry = |export: &Export<'_>| {
            let known = versions.get(export.name).copied().or_else(|| scope.own(export.name));
            let plain = SymbolDef::new(module, export.hidden, export.value, export.size);
            SymbolDef { value: export.value, ..known.unwrap_or(plain) }
        };
        let entries: Vec<_> = image.exports.iter().map(entry).collect();
        let used = image.uses.iter().filter_map(|&(_, name)| Some((name, scope.entry(name)?.0)));
        for (name, entry) in used.collect::<Vec<_>>() {
            self.db.add_need(module, name, &entry);
        }
        let payload = take_payload(&mut image, &entries, &parts, options);
        self.commit(module, &prepared, payload, options.auto_register)?;

        self.statistics.links += 1;
        self.statistics.objects += objects;
        tracing::info!(module = self.db.describe(module), objects, "linked");
        if let Some(lazy) = &mut self.db.record_mut(module)?.lazy {
            lazy.has_exit_handlers |= image.dso_handle.is_some();
        }
        if !image.startup.is_empty() {
            self.attempt.pending_start(module).startups.push(image.startup);
        }
        self.publish(module, image.exports.iter().map(|export| export.name).zip(entries))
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

    /// Defines or updates `module`'s names, and leads the stubs of its replaceable functions to it.
    /// Those of a new module that replace others wait for its start.
    pub(super) fn publish<'n>(
        &mut self,
        module: ModuleId,
        entries: impl IntoIterator<Item = (&'n [u8], SymbolDef)>,
    ) -> Result<()> {
        let record = self.db.record(module)?;
        let (namespace, is_lazy, mut routes) =
            (record.namespace, record.lazy.is_some(), Vec::new());
        let entries = entries.into_iter();
        if !is_lazy {
            self.db.namespaces.get_mut(namespace)?.names.reserve(entries.size_hint().0);
        }
        for (name, entry) in entries {
            match is_lazy.then(|| self.db.own_mut(module, name)).flatten() {
                Some(own) => *own = entry,
                None => self.db.define(name.into(), entry),
            }
            let Some(route) = entry.route() else { continue };
            let is_new = self.attempt.new_module == Some(module);
            match is_new && self.db.space(namespace).names.has_several(name) {
                true => self.attempt.pending_start(module).takeovers.push(route),
                false => routes.push(route),
            }
        }
        if routes.is_empty() { Ok(()) } else { self.channel.ask(Request::Route { module, routes }) }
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

/// Moves the bulk of `image` out. Libraries among `parts` may be pointed at its `entries`.
fn take_payload<'a>(
    image: &mut LinkedImage<'a>,
    entries: &[SymbolDef],
    parts: &[&Part],
    options: Options,
) -> CommitPayload {
    let public =
        |(export, entry): (&Export<'a>, &SymbolDef)| Export { value: entry.public().0, ..*export };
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
