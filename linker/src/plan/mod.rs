//! From a resolution to a link that lacks only addresses, and the questions that will get them.

mod allocator;
mod linker_symbols;
mod options;
mod program;
mod symbols;
mod tables;

use jitscope_rpc_schema::{
    ByteBuf, ExecutorAddr, PointerBase, Prepare, Prepared, Program, Segments, SymbolQuery,
    TlsAccess, TlsBlock, TlsQuery,
};
pub use linker_symbols::is_linker_defined;
pub use options::{DebugInfo, DebugOptions};
pub(crate) use symbols::Referent;
pub use symbols::Substitute;
use symbols::Symbols;
pub(crate) use tables::TLS_BLOCK;
use tables::Tables;

use crate::dwarf::Dwarf;
use crate::error::{LinkError, Missing, Result};
use crate::input::GlobalId;
use crate::layout::{EhFrame, Layout, Position};
use crate::names::demangled;
use crate::parallel;
use crate::resolve::{ObjectId, Resolution};

/// A link that lacks only addresses.
pub struct Plan<'a> {
    pub resolution: Resolution<'a>,
    /// What to tell the executor beside the [request](Self::request), if the link is the program's.
    pub program: Option<Program>,
    /// Where each [`Substitute::NewStub`] is. The caller fills this in once it knows.
    pub new_stubs: Vec<ExecutorAddr>,
    pub(crate) layout: Layout<'a>,
    pub(crate) eh_frame: EhFrame,
    pub(crate) symbols: Symbols,
    pub(crate) tables: Tables,
    pub(crate) debug: DebugOptions,
    pub(crate) dwarf: Dwarf<'a>,
    /// Whether the link is worth a second thread.
    pub(crate) is_large: bool,
    /// The register that DWARF is to count thread-local variables from.
    pub(crate) thread_pointer: Option<u8>,
}

impl<'a> Plan<'a> {
    pub fn new(
        resolution: Resolution<'a>,
        debug: DebugOptions,
        substitute: impl Fn(GlobalId) -> Option<Substitute>,
    ) -> Result<Self> {
        let lay_out = || -> Result<_> {
            let mut layout = Layout::new(&resolution)?;
            let eh_frame = EhFrame::new(&resolution, &mut layout)?;
            let symbols = Symbols::new(&resolution, &mut layout, substitute);
            let tables = Tables::new(&resolution, &mut layout, &symbols)?;
            layout.check_limits("its stubs")?;
            if !resolution.is_program {
                allocator::check(&resolution, &tables)?;
            }
            let program =
                resolution.is_program.then(|| program::describe(&resolution, &symbols, &tables));
            Ok((layout, eh_frame, symbols, tables, program))
        };
        let is_large = parallel::is_large(resolution.objects.iter().map(|it| it.file.size()).sum());
        let has_dwarf = debug.info == DebugInfo::Full;
        let (laid_out, dwarf) = parallel::join(is_large && has_dwarf, lay_out, || {
            has_dwarf.then(|| Dwarf::new(&resolution)).transpose()
        });
        let (layout, eh_frame, symbols, tables, program) = laid_out?;
        Ok(Self {
            dwarf: dwarf?.unwrap_or_default(),
            resolution,
            layout,
            eh_frame,
            symbols,
            tables,
            program,
            new_stubs: Vec::new(),
            debug,
            is_large,
            thread_pointer: None,
        })
    }

    /// Has thread-local variables described as lldb can find them, and not as gdb can.
    pub fn describe_for_lldb(&mut self) {
        let has_block = self.tables.tls_image.is_some();
        self.thread_pointer = self.resolution.cpu.thread_pointer().filter(|_| has_block);
        if self.thread_pointer.is_some() {
            self.tables.tls.entry((TLS_BLOCK, TlsAccess::Static)).or_default();
        }
    }

    /// What to ask the executor.
    pub fn request(&self) -> Prepare {
        let name = |id: GlobalId| ByteBuf::from(self.resolution[id].name);
        let symbols = self.tables.imports.iter().map(|(id, import)| SymbolQuery {
            name: name(*id),
            near: import.near,
            fallback: self.symbols.fallbacks.get(id).copied(),
        });
        let tls_queries = self.tables.tls.iter().map(|(&(target, access), _)| {
            let (block, offset) = match target {
                Referent::Import(id) => (TlsBlock::Host(name(id)), 0),
                Referent::EarlierTls { block, offset } => (TlsBlock::Earlier(block), offset),
                Referent::Own(Position::Tls(offset)) => (TlsBlock::Own, offset),
                Referent::Own(Position::Memory(_)) | Referent::Fixed(_) | Referent::NewStub(_) => {
                    (TlsBlock::Own, 0)
                }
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

    /// The names of earlier modules that it refers to.
    pub fn uses(&self) -> impl Iterator<Item = &'a [u8]> {
        self.tables.uses.iter().map(|&id| self.resolution[id].name)
    }

    /// Whether the thread-local block can be set up before any library is loaded.
    pub fn has_free_standing_tls(&self) -> bool {
        let mut pointers = self.tables.tls_image.iter().flat_map(|image| &image.pointers);
        !pointers.any(|pointer| matches!(pointer.base, PointerBase::Symbol(_)))
    }

    /// Lists every symbol that is needed and that the executor did not find either.
    pub(crate) fn check(&self, prepared: &Prepared) -> Result<()> {
        let (imports, tls) = (&self.tables.imports, &self.tables.tls);
        if (imports.len(), tls.len()) != (prepared.symbols.len(), prepared.tls_answers.len()) {
            return Err(LinkError::Answers.into());
        }
        let imports = imports.iter().zip(&prepared.symbols).filter(|(_, found)| found.is_none());
        let imports = imports.filter_map(|((id, import), _)| Some((*id, import.wanted_by?)));
        let tls = tls.iter().zip(&prepared.tls_answers).filter(|(_, found)| found.is_none());
        let tls = tls.filter_map(|(((target, _), entry), _)| match target {
            Referent::Import(id) => Some((*id, entry.wanted_by?)),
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
            false => Err(LinkError::Undefined(missing.into_iter().map(describe).collect()).into()),
        }
    }
}
