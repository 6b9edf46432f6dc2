//! One link from inputs to executor: resolve, lay out, prepare, relocate, commit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use jitscope_debug_object::Machine;
use jitscope_linker::image::{LinkedImage, Startup};
use jitscope_linker::input::Part;
use jitscope_linker::plan::Plan;
use jitscope_linker::resolve::{Rivals, resolve};
use jitscope_rpc_schema::{
    Action, ByteBuf, Commit, ModuleId, Prepare, Prepared, Registry, Request, Segment, Segments,
};
use tracing::debug_span;

use super::catalogue::{Catalogue, NamespaceId};
use super::channel::Channel;
use super::entry::Entry;
use super::request::{Link, Options};
use super::statistics::{Statistics, timed};
use crate::error::{Error, ErrorKind, Result, SessionError};

/// A session's state. It is locked for the whole of a link, which runs none of the linked code.
pub(super) struct Linker {
    /// The executor's.
    pub(super) machine: Machine,
    pub(super) channel: Arc<Channel>,
    pub(super) catalogue: Catalogue,
    /// The start-up work that links left for later.
    pub(super) deferred: BTreeMap<ModuleId, Startup>,
    pub(super) statistics: Statistics,
    /// The shared libraries that the executor has loaded.
    libraries: HashSet<PathBuf>,
}

impl Linker {
    pub(super) fn new(machine: Machine, channel: Arc<Channel>) -> Self {
        let (deferred, statistics, libraries) = Default::default();
        Self { machine, channel, catalogue: Catalogue::new(), deferred, statistics, libraries }
    }

    /// Makes a module of `link`, or changes nothing.
    pub(super) fn link(
        &mut self,
        namespace: NamespaceId,
        link: &Link,
    ) -> Result<(ModuleId, Startup)> {
        let parts: Vec<_> = link.inputs.iter().flat_map(|input| input.parts()).collect();
        let first = parts.iter().find(|part| matches!(part, Part::Object(_))).or(parts.first());
        let name =
            first.map_or_else(|| "an empty module".into(), |part| Arc::clone(&part.blob().name));
        let module = self.catalogue.add_module(name, namespace);
        let startup = match &link.lazy {
            Some(on_failure) => self.link_lazily(module, &parts, link, on_failure),
            None => self.link_parts(module, &parts, &link.required, link.options).map(|image| {
                for export in &image.exports {
                    self.catalogue.define(export.name.into(), Entry::new(module, export));
                }
                image.startup
            }),
        };
        if startup.is_err() && self.catalogue.remove(module).is_some_and(|it| it.committed) {
            let auto_register = link.options.auto_register;
            // The first failure is the one to report.
            let _ = self.channel.ask::<Registry>(Request::Unload { module, auto_register });
        }
        Ok((module, startup?))
    }

    /// Links `parts` into `module`, and returns what is left of the image once it is shipped.
    pub(super) fn link_parts<'a>(
        &mut self,
        module: ModuleId,
        parts: &[&'a Part],
        required: &'a [Vec<u8>],
        options: Options,
    ) -> Result<LinkedImage<'a>> {
        let resolution = loop {
            let view = self.catalogue.view(module)?;
            let time = &mut self.statistics.resolve_time;
            let resolution = timed(time, debug_span!("resolve"), || {
                resolve(self.machine, parts, required, &view)
            })?;
            let unlinked: Vec<_> = resolution.unlinked().collect();
            if unlinked.is_empty() {
                break resolution;
            }
            for (name, earlier) in unlinked {
                self.materialize(earlier.module, name)?;
            }
        };
        if options.interpose {
            resolution.check_interposition()?;
        }
        let view = self.catalogue.view(module)?;
        let time = &mut self.statistics.layout_time;
        let plan = timed(time, debug_span!("lay_out"), || Plan::new(resolution, &view))?;

        let prepared =
            self.prepare(plan.request(), parts).map_err(|cause| self.blame(module, cause))?;
        let objects = plan.resolution.objects.len() as u64;
        let time = &mut self.statistics.relocate_time;
        let image = timed(time, debug_span!("relocate"), || {
            LinkedImage::new(plan, &prepared, options.debug)
        });
        let committed = image.map_err(Error::from).and_then(|mut image| {
            let commit = self.commit_for(module, &prepared, &mut image, parts, options);
            self.commit(commit).map_err(|cause| self.blame(module, cause))?;
            Ok(image)
        });
        // After a commit that was refused there is nothing left to abandon, which does no harm.
        let image = committed.inspect_err(|_| {
            let _ = self.channel.ask::<()>(Request::Abandon(prepared.allocation));
        })?;

        for &(used, symbol) in image.uses.iter().filter(|(used, _)| *used != module) {
            self.catalogue.add_use(module, used, symbol);
        }
        self.statistics.links += 1;
        self.statistics.objects += objects;
        tracing::info!(module = self.catalogue.describe(module), objects, "linked");
        Ok(image)
    }

    /// Sends `request`, along with those shared libraries among `parts` that are new.
    pub(super) fn prepare(&mut self, mut request: Prepare, parts: &[&Part]) -> Result<Prepared> {
        let new: Vec<_> =
            Part::shared(parts).filter(|library| !self.libraries.contains(&library.path)).collect();
        request.libraries = new.iter().map(|library| library.request()).collect();
        let ask = || self.channel.ask(Request::Prepare(request));
        let prepared = timed(&mut self.statistics.prepare_time, debug_span!("prepare"), ask)?;
        self.libraries.extend(new.iter().map(|library| library.path.clone()));
        Ok(prepared)
    }

    /// Moves the bulk of `image` into a message.
    fn commit_for(
        &mut self,
        module: ModuleId,
        prepared: &Prepared,
        image: &mut LinkedImage<'_>,
        parts: &[&Part],
        Options { auto_register, interpose, .. }: Options,
    ) -> Commit {
        let replaced = match interpose {
            true => Rivals::among(parts).replaced_by(&image.exports),
            false => Vec::new(),
        };
        let debug = image.debug_object.take().map(|object| ByteBuf::from(object.to_bytes()));
        self.statistics.debug_bytes += debug.as_ref().map_or(0, |bytes| bytes.len() as u64);
        // Undone in reverse: destructors, libraries, unwind tables, debugger.
        let actions = [
            debug.map(|bytes| Action::DebugObject { bytes, auto_register }),
            image.unwind_table.clone().map(Action::UnwindTable),
            (!replaced.is_empty()).then_some(Action::Interpose(replaced)),
            image.dso_handle.map(Action::ExitHandlers),
        ];
        let is_loaded = |id: &_| self.catalogue.modules.get(id).is_some_and(|it| it.committed);
        let uses = image.uses.iter().map(|(used, _)| *used);
        Commit {
            allocation: prepared.allocation,
            module,
            uses: uses.filter(|used| *used != module && is_loaded(used)).collect(),
            contents: Segments::from_fn(|segment| {
                std::mem::take(&mut image.segments[segment]).into()
            }),
            actions: actions.into_iter().flatten().collect(),
        }
    }

    pub(super) fn commit(&mut self, commit: Commit) -> Result<()> {
        let [code, constants, variables] = Segment::ALL.map(|it| commit.contents[it].len() as u64);
        let module = commit.module;
        let ask = || self.channel.ask(Request::Commit(commit));
        let registry = timed(&mut self.statistics.commit_time, debug_span!("commit"), ask)?;
        self.note(registry);
        self.statistics.code_bytes += code;
        self.statistics.data_bytes += constants + variables;
        self.catalogue.record(module)?.committed = true;
        Ok(())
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
    fn blame(&self, module: ModuleId, cause: Error) -> Error {
        match cause.kind() {
            ErrorKind::Refused => {
                SessionError::Link { file: self.catalogue.describe(module), cause }.into()
            }
            _ => cause,
        }
    }
}
