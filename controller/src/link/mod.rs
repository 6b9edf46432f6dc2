//! The linker: a pure function of objects, addresses and host symbols.
//!
//! Each phase reads only what earlier ones made:
//!
//! 1. [`resolve`] picks archive members and a definition for each name.
//! 2. [`layout`] gives each section an offset, and [`symbols`] each symbol a target.
//! 3. [`tables`] reads the relocations for the GOT, the stubs and the questions to the executor.
//!
//! That is a [`Plan`]. Given the executor's answers it becomes a [`LinkedImage`]:
//!
//! 4. [`relocate`] writes the segments, and [`debug`] and [`dwarf`] the debug object.

mod allocator;
mod debug;
mod dwarf;
mod eh_frame;
mod layout;
mod merge;
mod object;
mod relocate;
mod relocation;
mod resolve;
mod rivals;
mod scope;
mod section;
mod startup;
mod symbols;
mod tables;
#[cfg(test)]
mod tests;
mod tombstone;
pub(crate) mod x86_64;

use std::ops::Range;

use ::object::elf;

pub(crate) use self::object::{Object, unversioned};
pub use debug::DebugInfo;
pub(crate) use debug::DebugOptions;
use jitscope_debug_object::DebugObject;
use jitscope_debug_object::linked::Builder;
use jitscope_rpc_schema::{
    ByteBuf, ExecutorAddr, ModuleId, Place, Prepare, Prepared, Segment, Segments, SymbolQuery,
    TlsBlock, TlsQuery,
};
use layout::{Layout, Position};
use resolve::GlobalId;
pub(crate) use resolve::{Global, ObjectId, Resolution, resolve};
pub(crate) use rivals::Rivals;
pub(crate) use scope::{Earlier, Export, Scope, Value};
pub(crate) use section::Class;
pub(crate) use startup::Startup;
use symbols::{Symbols, Target};
use tables::Tables;
pub(crate) use x86_64 as arch;

use crate::error::{Missing, Problem, Result};
use crate::names::demangled;

/// A link that lacks only addresses.
pub(crate) struct Plan<'a> {
    pub(crate) resolution: Resolution<'a>,
    layout: Layout<'a>,
    symbols: Symbols,
    tables: Tables,
}

/// A finished link.
pub(crate) struct LinkedImage<'a> {
    pub(crate) segments: Segments<Vec<u8>>,
    pub(crate) unwind_table: Option<Range<ExecutorAddr>>,
    /// Set if the code can register exit handlers.
    pub(crate) dso_handle: Option<ExecutorAddr>,
    pub(crate) debug_object: Option<DebugObject>,
    pub(crate) startup: Startup,
    pub(crate) exports: Vec<Export<'a>>,
    /// The earlier modules that it refers to, each with one such symbol.
    pub(crate) uses: Vec<(ModuleId, &'a [u8])>,
}

/// A plan with its addresses.
struct Placed<'p, 'a> {
    plan: &'p Plan<'a>,
    prepared: &'p Prepared,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(resolution: Resolution<'a>, scope: &impl Scope) -> Result<Self> {
        let mut layout = Layout::new(&resolution)?;
        let symbols = Symbols::new(&resolution, &mut layout, scope);
        let tables = Tables::new(&resolution, &mut layout, &symbols)?;
        layout.check_limits("its stubs")?;
        allocator::check(&resolution, &tables)?;
        Ok(Self { resolution, layout, symbols, tables })
    }

    /// What to ask the executor.
    pub(crate) fn request(&self) -> Prepare {
        let name = |id: GlobalId| ByteBuf::from(self.resolution[id].name);
        let symbols = self.tables.imports.entries.iter().map(|(id, import)| SymbolQuery {
            name: name(*id),
            near: import.near,
            fallback: self.symbols.fallbacks.get(id).copied(),
        });
        let tls_queries = self.tables.tls.entries.iter().map(|&((target, access), _)| {
            let (block, offset) = match target {
                Target::Host(id) => (TlsBlock::Host(name(id)), 0),
                Target::EarlierTls { block, offset } => (TlsBlock::Earlier(block), offset),
                Target::Own(Position::Tls(offset)) => (TlsBlock::Own, offset),
                Target::Own(Position::Memory(_)) | Target::Fixed(_) => (TlsBlock::Own, 0),
            };
            TlsQuery { block, offset, access }
        });
        Prepare {
            libraries: Vec::new(),
            symbols: symbols.collect(),
            segments: Segments::from_fn(|segment| self.layout.segments[segment].extent),
            near: self.tables.near.into_iter().flatten().collect(),
            tls_image: self.tables.tls_image.clone(),
            tls_queries: tls_queries.collect(),
        }
    }

    pub(crate) fn finish(
        self,
        prepared: &Prepared,
        debug: DebugOptions,
    ) -> Result<LinkedImage<'a>> {
        self.check(prepared)?;
        let placed = Placed { plan: &self, prepared };
        let (contents, debug_parts) = placed.write(debug)?;
        let startup = placed.startup(&contents.segments);
        let read_only = |offset| prepared.address(Place { segment: Segment::ReadOnly, offset });
        let eh_frame = &contents.eh_frame;
        let has_handlers = startup.has_finalizers()
            || self.resolution.globals.iter().any(|global| global.name == b"__dso_handle");
        let uses = self.tables.uses.entries.iter();
        let image = LinkedImage {
            unwind_table: (!eh_frame.is_empty())
                .then(|| read_only(eh_frame.start)..read_only(eh_frame.end)),
            dso_handle: has_handlers.then(|| prepared.address(self.symbols.dso_handle)),
            debug_object: None,
            segments: contents.segments,
            startup,
            exports: placed.exports(),
            uses: uses.map(|&(module, id)| (module, self.resolution[id].name)).collect(),
        };
        // This is the link's peak, so the debug object takes over the plan's memory.
        drop(self);
        let debug_object = debug_parts.map(Builder::finish).transpose();
        Ok(LinkedImage { debug_object: debug_object.map_err(Problem::DebugObject)?, ..image })
    }

    /// Lists every symbol that is needed and that the executor did not find either.
    fn check(&self, prepared: &Prepared) -> Result<()> {
        let (imports, tls) = (&self.tables.imports.entries, &self.tables.tls.entries);
        if (imports.len(), tls.len()) != (prepared.symbols.len(), prepared.tls_answers.len()) {
            return Err(Problem::Reply.into());
        }
        let imports = imports.iter().zip(&prepared.symbols).filter(|(_, found)| found.is_none());
        let imports = imports.filter_map(|((id, import), _)| Some((*id, import.wanted_by?)));
        let tls = tls.iter().zip(&prepared.tls_answers).filter(|(_, found)| found.is_none());
        let tls = tls.filter_map(|(((target, _), entry), _)| match target {
            Target::Host(id) => Some((*id, entry.wanted_by?)),
            _ => None,
        });
        let mut missing: Vec<_> = imports.chain(tls).collect();
        missing.sort();
        missing.dedup_by_key(|(id, _)| *id);
        let describe = |(id, object): (GlobalId, ObjectId)| Missing {
            symbol: demangled(self.resolution[id].name),
            wanted_by: self.resolution[object].file.to_string(),
        };
        match missing.is_empty() {
            true => Ok(()),
            false => Err(Problem::Undefined(missing.into_iter().map(describe).collect()).into()),
        }
    }
}

impl<'a> Placed<'_, 'a> {
    fn exports(&self) -> Vec<Export<'a>> {
        let resolution = &self.plan.resolution;
        let export = |(id, global): (_, &Global<'a>)| {
            let (object, symbol) = resolution.definer(global)?;
            let value = match self.plan.symbols.callee(id)? {
                Target::Own(Position::Tls(offset)) => {
                    Value::ThreadLocal { block: self.prepared.allocation, offset }
                }
                // A library's thread-local variable, which later links will find there too.
                Target::Host(_) if symbol.kind == elf::STT_TLS => return None,
                target => Value::Address(self.address(target)),
            };
            let (name, hidden, size) = (global.name, global.hidden, symbol.size);
            let export =
                Export { name, hidden, can_interpose: global.can_interpose(), value, size };
            (!resolution.is_private(object)).then_some(export)
        };
        resolution.globals().filter_map(export).collect()
    }
}
