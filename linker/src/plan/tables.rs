//! The first pass over relocations: what the link must add (GOT entries and stubs) and what it
//! must ask the executor.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use jitscope_rpc_schema::{
    ExecutorAddr, Place, Pointer, PointerBase, Segment, TlsAccess, TlsImage,
};

use super::symbols::{Referent, Symbols};
use crate::error::{FixupError, Result};
use crate::input::{Binding, Fixup, GlobalId};
use crate::layout::{Chunk, Layout, Position};
use crate::names::demangled;
use crate::relocation::{Field, Formula, Operand, Origin, Range};
use crate::resolve::{Definition, ObjectId, Resolution};

/// Values in the order in which they were first asked for, so that a link is reproducible.
type Table<K, V> = IndexMap<K, V, RandomState>;

/// A symbol to look up in the executor.
#[derive(Default)]
pub(crate) struct Import {
    /// Whether a displacement must reach it.
    pub(crate) near: bool,
    /// The first object that cannot do without it.
    pub(crate) wanted_by: Option<ObjectId>,
}

/// A thread-local variable to ask the executor about.
#[derive(Default)]
pub(crate) struct TlsEntry {
    /// Where the answer goes in the GOT, unless it is only written into code.
    pub(crate) place: Option<Place>,
    pub(crate) wanted_by: Option<ObjectId>,
}

#[derive(Default)]
pub(crate) struct Tables {
    pub(crate) imports: Table<GlobalId, Import>,
    pub(crate) got: Table<Referent, Place>,
    pub(crate) stubs: Table<Referent, Place>,
    pub(crate) tls: Table<(Referent, TlsAccess), TlsEntry>,
    pub(crate) tls_image: Option<TlsImage>,
    /// The lowest and highest known address that a displacement must reach.
    pub(crate) near: Option<[ExecutorAddr; 2]>,
    /// Whether the segments must lie side by side.
    pub(crate) is_compact: bool,
    /// The names of earlier modules that this one refers to.
    pub(crate) uses: IndexSet<GlobalId, RandomState>,
}

impl Tables {
    pub(crate) fn new(
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        symbols: &Symbols,
    ) -> Result<Self> {
        let mut tables = Self::default();
        // Later links may want one of these even if this one does not.
        for (id, _) in resolution.globals().filter(|(id, _)| symbols.fallbacks.contains_key(id)) {
            tables.imports.entry(id).or_default();
        }
        let chunks = std::mem::take(&mut layout.chunks);
        if layout.tls.extent.size > 0 || chunks.iter().any(|it| matches!(it.to, Position::Tls(_))) {
            let mut extent = layout.tls.extent;
            // The loader takes an empty block for none.
            extent.size = extent.size.max(1);
            let bytes = vec![0; layout.tls.filled as usize].into();
            tables.tls_image = Some(TlsImage { extent, bytes, pointers: Vec::new() });
        }
        for chunk in &chunks {
            if let (Position::Tls(start), Some(image)) = (chunk.to, &mut tables.tls_image)
                && !chunk.bytes.is_empty()
            {
                image.bytes[start as usize..][..chunk.bytes.len()].copy_from_slice(chunk.bytes);
            }
            let object = &resolution[chunk.object];
            for relocation in chunk.relocations {
                Fixup::decode(object, relocation, chunk.start, chunk.bytes.len())
                    .and_then(|fixup| tables.scan(resolution, layout, symbols, chunk, &fixup))
                    .map_err(|why| why.at(object, chunk.section, relocation))?;
            }
        }
        layout.chunks = chunks;
        // These come last, since some code reaches only the start of the table.
        for target in Vec::from_iter(tables.stubs.keys().copied()) {
            tables.add_got_entry(layout, target);
        }
        Ok(tables)
    }

    fn scan(
        &mut self,
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        symbols: &Symbols,
        chunk: &Chunk<'_>,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(), FixupError> {
        let (Formula(operand, origin), symbol) = (fixup.howto.formula, fixup.symbol);
        if operand == Operand::Nothing {
            return Ok(());
        }
        let (target, addend) = symbols.target(layout, &resolution[chunk.object], chunk, fixup)?;
        let wanted_by = (symbol.binding != Binding::Weak).then_some(chunk.object);
        let near = operand == Operand::Symbol
            && origin.is_relative()
            && fixup.howto.field.range != Range::Unchecked;
        self.is_compact |= fixup.howto.is_short();
        let is_low = fixup.howto.holds_low_address();
        if is_low && matches!(target, Referent::Own(_) | Referent::Import(_) | Referent::NewStub(_))
        {
            self.stay_near(ExecutorAddr(0));
        }
        if let Some(id) = symbol.global
            && let Definition::PriorDefinition(_) = resolution[id].definition
        {
            self.uses.insert(id);
        }
        match target {
            Referent::Import(id) if !operand.is_thread_local() => {
                let import = self.imports.entry(id).or_default();
                import.near |= near || is_low;
                import.wanted_by = import.wanted_by.or(wanted_by);
            }
            Referent::Fixed(address) if near => self.stay_near(address),
            _ => {}
        }
        if let Position::Tls(start) = chunk.to {
            return self.add_tls_pointer(fixup, start + fixup.offset as u64, target, addend);
        }

        let mut tls_entry = |target, access, in_got: bool| {
            let entry = self.tls.entry((target, access)).or_default();
            entry.wanted_by = entry.wanted_by.or(wanted_by);
            if in_got {
                entry.place.get_or_insert_with(|| layout.append(Segment::ReadOnly, 16, 8));
            }
        };
        let is_own = matches!(target, Referent::Own(_));
        match operand {
            Operand::TlsBlockEntry | Operand::TlsBlockOffset | Operand::Size if !is_own => {
                return Err(FixupError::NotLocal(demangled(symbol.name)));
            }
            Operand::TlsEntry(access) => tls_entry(target, access, true),
            Operand::TlsBlockEntry => tls_entry(TLS_BLOCK, TlsAccess::Dynamic, true),
            Operand::ThreadOffset => tls_entry(target, TlsAccess::Static, false),
            Operand::GotEntry { .. } => self.add_got_entry(layout, target),
            // Whether the stub is used depends on addresses, which are not known yet.
            Operand::Callee if !is_own => {
                let size = resolution.cpu.stub_size();
                self.stubs
                    .entry(target)
                    .or_insert_with(|| layout.append(Segment::Code, size, size));
            }
            _ => {}
        }
        Ok(())
    }

    fn stay_near(&mut self, address: ExecutorAddr) {
        let [lowest, highest] = self.near.unwrap_or([address; 2]);
        self.near = Some([lowest.min(address), highest.max(address)]);
    }

    fn add_got_entry(&mut self, layout: &mut Layout<'_>, target: Referent) {
        self.got.entry(target).or_insert_with(|| layout.append(Segment::ReadOnly, 8, 8));
    }

    /// The executor finishes these, since it needs the image before the link has addresses.
    fn add_tls_pointer(
        &mut self,
        fixup: &Fixup<'_, '_>,
        offset: u64,
        target: Referent,
        addend: i64,
    ) -> Result<(), FixupError> {
        let (Formula(Operand::Symbol, Origin::Zero), 8, Some(image)) =
            (fixup.howto.formula, fixup.howto.field.size, &mut self.tls_image)
        else {
            return Err(FixupError::Unknown);
        };
        let (base, known) = match target {
            Referent::Own(Position::Memory(place)) => (Some(PointerBase::Place(place)), 0),
            Referent::Import(id) => {
                (self.imports.get_index_of(&id).map(|it| PointerBase::Symbol(it as u32)), 0)
            }
            Referent::Fixed(address) => (None, address.0),
            Referent::Own(Position::Tls(_))
            | Referent::EarlierTls { .. }
            | Referent::NewStub(_) => {
                return Err(FixupError::Unknown);
            }
        };
        Field::WORD_64
            .write(&mut image.bytes[offset as usize..], known.wrapping_add_signed(addend));
        image.pointers.extend(base.map(|base| Pointer { offset, base }));
        Ok(())
    }
}

/// The start of the link's own thread-local block.
pub(crate) const TLS_BLOCK: Referent = Referent::Own(Position::Tls(0));
