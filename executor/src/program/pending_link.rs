//! One link of the program, from its reservation to its commit.

use std::collections::HashSet;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use jitscope_debug_object::DebugObject;
use jitscope_rpc_schema::{
    Action, ExecutorAddr, Export, PointerBase, Prepare, Prepared, Program, Segment, Site, TlsImage,
};

use super::placeholder::Needs;
use super::state::{PROGRAM, ProgramState};
use super::symbol_file::is_introspection;
use super::symbols::Capacity;
use super::{allocator, libraries, restart};
use crate::error::RequestError;
use crate::link::{self, Reserved};
use crate::loader::{self, Library};
use crate::memory::{Memory, Reservation};
use crate::native::Trust;
use crate::{lock, next, tls};

/// A link's share of a placeholder. Dropping it takes the link's names from the loader again.
pub(crate) struct PendingLink {
    trust: Trust,
    placeholder: usize,
    symbols: Range<u32>,
    memory: [Range<u64>; 3],
    tls: Vec<tls::Storage>,
    debug_object: Option<DebugObject>,
    debug_addresses: Vec<(u8, u32)>,
    unwind_table: Option<Range<ExecutorAddr>>,
    preinitializers: Vec<ExecutorAddr>,
}

/// As [`link::prepare`]. `adopt` gets the libraries before `lookup` is asked about them.
pub(crate) fn prepare<L: Fn(&[u8]) -> Option<ExecutorAddr>>(
    trust: Trust,
    mut request: Prepare,
    program: &Program,
    adopt: impl Fn(Vec<Library>) -> (Vec<Arc<Library>>, L),
) -> Result<(PendingLink, Reserved, Prepared), RequestError> {
    request.libraries.iter().try_for_each(|it| loader::require_preloaded(trust, it))?;
    allocator::check(&program.exports)?;
    let (mut pending, reservation, mut prepared) = PendingLink::new(trust, &request, program)?;

    // Libraries may name the program's thread-local variables, which may hold their addresses.
    let is_awaited = |image: &mut TlsImage| {
        !request.libraries.is_empty()
            && !image.pointers.iter().any(|it| matches!(it.base, PointerBase::Symbol(_)))
    };
    if let Some(image) = request.tls_image.take_if(is_awaited) {
        let block = block(image, program, &prepared)?;
        pending.tls.extend(link::answer_tls(trust, &mut prepared, Some(&block), &[])?);
    }

    let (libraries, lookup) = adopt(load_libraries(trust, &request, program)?);
    next::add_libraries(&libraries);
    let mut state = lock(&PROGRAM);
    let ProgramState { placeholders, canonical, .. } = &mut *state;
    let placeholder = &mut placeholders[pending.placeholder].0;
    let find = |name: &[u8]| match name {
        b"__ehdr_start" => Some(ExecutorAddr(placeholder.range.start)),
        b"_DYNAMIC" => Some(ExecutorAddr(placeholder.dynamic_section())),
        _ => lookup(name),
    };
    let mut found: Vec<_> = request.symbols.iter().map(|query| find(&query.name)).collect();
    let wanted = found.iter_mut().zip(&request.symbols);
    let wanted = wanted.filter_map(|(found, query)| Some((&mut found.as_mut()?.0, query.near)));
    canonical.substitute(trust, placeholder, wanted)?;
    drop(state);
    link::answer_symbols(&mut prepared, &request.symbols, found);

    let block = request.tls_image.map(|image| block(image, program, &prepared)).transpose()?;
    let tls = link::answer_tls(trust, &mut prepared, block.as_ref(), &request.tls_queries)?;
    pending.tls.extend(tls);
    Ok((pending, Reserved { reservation, tls: None }, prepared))
}

fn load_libraries(
    trust: Trust,
    request: &Prepare,
    program: &Program,
) -> Result<Vec<Library>, RequestError> {
    let mut state = lock(&PROGRAM);
    let first = state.deferred.len();
    let mut libraries = libraries::load(trust, &request.libraries, program, &mut state.deferred)?;
    libraries::refuse_intercepted(&state.deferred[first..])?;
    let new: Vec<_> = state.deferred[first..].iter().map(|deferred| deferred.file).collect();
    for file in libraries.iter().filter(|_| !new.is_empty()).filter_map(|it| it.file(trust)) {
        if new.iter().any(|it| it.is(&file)) {
            state.put_before_system(trust, &file, &new)?;
        }
    }
    // Linked code has to agree with the libraries, which get these first.
    let preloaded = restart::current().filter(|_| !libraries.is_empty()).map(|it| &it.preload[..]);
    let preloaded = preloaded.into_iter().flatten().filter_map(|it| Library::if_loaded(trust, it));
    libraries.splice(..0, preloaded);
    Ok(libraries)
}

fn block<'a>(
    image: TlsImage,
    program: &'a Program,
    prepared: &Prepared,
) -> Result<tls::Block<'a>, RequestError> {
    let export = |export: &'a Export| match export.site {
        Site::ThreadLocal(offset) => Some((&export.name[..], offset)),
        _ => None,
    };
    Ok(tls::Block {
        image: link::relocate(image, prepared)?,
        exports: program.exports.iter().filter_map(export).collect(),
        // That is how a program has it natively, and the only way for gdb to find it.
        is_static: restart::is_dependable() && !lock(&PROGRAM).has_started,
    })
}

/// Adds names that lead to stubs, which only a lazy program has.
pub(crate) fn export(trust: Trust, exports: &[Export]) -> Result<(), RequestError> {
    let mut state = lock(&PROGRAM);
    state.export(trust, exports)?;
    state.is_lazy = true;
    Ok(())
}

impl PendingLink {
    /// Reserves the memory, and gives the loader the link's names.
    fn new(
        trust: Trust,
        request: &Prepare,
        program: &Program,
    ) -> Result<(Self, Reservation, Prepared), RequestError> {
        let near: Vec<_> = request.near.iter().map(|address| address.0).collect();
        let folders = libraries::search_path(program);
        let mut symbols = Capacity::of(&program.exports);
        symbols.text += folders.len() as u64 + 1;
        let needs = Needs {
            extents: request.segments,
            symbols,
            near: &near,
            folders: &folders,
            is_compact: program.is_compact,
        };
        // These variables are the host's if it has them.
        let shared =
            request.symbols.iter().filter(|it| it.fallback.is_some()).map(|it| &it.name[..]);
        let taken: HashSet<_> = shared.filter(|name| loader::global(name).is_some()).collect();

        let mut state = lock(&PROGRAM);
        state.is_observed |= request.symbols.iter().any(|query| is_introspection(&query.name));
        let (placeholder, reservation) = state.reserve(trust, &needs)?;
        let prepared = link::initial_reply(&reservation);
        let exports = program.exports.iter().filter(|it| !taken.contains(&it.name[..]));
        let exports = exports.filter_map(|export| match export.site {
            Site::Place(place) => Some((export, prepared.address(place).0)),
            Site::Address(address) => Some((export, address.0)),
            Site::ThreadLocal(_) => None,
        });
        let pending = Self {
            trust,
            placeholder,
            symbols: state.placeholders[placeholder].0.symbols.add(exports),
            memory: Segment::ALL
                .map(|it| prepared.segments[it].start.0..prepared.segments[it].end.0),
            tls: Vec::new(),
            debug_object: None,
            debug_addresses: Vec::new(),
            unwind_table: None,
            preinitializers: Vec::new(),
        };
        Ok((pending, reservation, prepared))
    }

    /// Takes out of a commit's `actions` those that only a program has.
    pub(crate) fn note_actions(&mut self, actions: &mut Vec<Action>) {
        for action in mem::take(actions) {
            match action {
                Action::Preinitializers(functions) => self.preinitializers = functions,
                Action::DebugAddresses(addresses) => self.debug_addresses = addresses,
                Action::UnwindTable(ref table) => {
                    self.unwind_table = Some(table.clone());
                    actions.push(action);
                }
                _ => actions.push(action),
            }
        }
    }

    pub(crate) fn note_object(&mut self, object: &DebugObject) {
        self.debug_object = Some(object.clone());
    }

    /// Makes the link part of the program for good, since libraries may be bound to it.
    pub(crate) fn settle(mut self, memory: &Arc<Memory>) -> Result<(), RequestError> {
        self.symbols = 0..0;
        mem::forget((Arc::clone(memory), mem::take(&mut self.tls)));
        let mut state = lock(&PROGRAM);
        state.preinitializers.append(&mut self.preinitializers);
        let (placeholder, symbol_file) = &mut state.placeholders[self.placeholder];
        for segment in Segment::ALL {
            placeholder.cover(segment, memory.range(segment));
        }
        if let Some(Range { start, end }) = self.unwind_table {
            let table = memory.read(start, end.0 - start.0).unwrap_or_default();
            placeholder.frames.add(start.0, &table);
        }
        if let Some(object) = self.debug_object.take() {
            symbol_file.add(object, mem::take(&mut self.debug_addresses));
        }
        if state.has_started { state.update(self.trust) } else { Ok(()) }
    }
}

impl Drop for PendingLink {
    fn drop(&mut self) {
        if self.symbols.is_empty() {
            return;
        }
        let mut state = lock(&PROGRAM);
        state.placeholders[self.placeholder].0.symbols.withdraw(self.symbols.clone());
        if let Err(error) = state.unbind(self.trust, &self.memory) {
            tracing::error!(%error, "a library still points into a link that has failed");
        }
    }
}
