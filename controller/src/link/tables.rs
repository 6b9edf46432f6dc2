//! The first pass over relocations: what the link must add (GOT entries and stubs) and what it
//! must ask the executor.

use foldhash::HashMap;
use jitscope_rpc_schema::{
    ExecutorAddr, ModuleId, Place, Pointer, PointerBase, Segment, TlsAccess, TlsImage,
};

use super::arch;
use super::layout::{Chunk, Layout, Position};
use super::object::Binding;
use super::relocation::{Field, Fixup, Formula};
use super::resolve::{Definition, GlobalId, ObjectId, Resolution};
use super::symbols::{Symbols, Target};
use crate::error::{Misfit, Result};
use crate::names::demangled;

/// Values in the order in which they were first asked for, so that a link is reproducible.
pub(super) struct Table<K, V> {
    indices: HashMap<K, usize>,
    pub(super) entries: Vec<(K, V)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { indices: HashMap::default(), entries: Vec::new() }
    }
}

impl<K: Copy + Eq + std::hash::Hash, V> Table<K, V> {
    fn entry(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let index = *self.indices.entry(key).or_insert_with(|| {
            self.entries.push((key, new()));
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }

    pub(super) fn index(&self, key: K) -> Option<usize> {
        self.indices.get(&key).copied()
    }

    pub(super) fn get(&self, key: K) -> Option<&V> {
        Some(&self.entries[self.index(key)?].1)
    }
}

/// A symbol to look up in the executor.
#[derive(Default)]
pub(super) struct Import {
    /// Whether a displacement must reach it.
    pub(super) near: bool,
    /// The first object that cannot do without it.
    pub(super) wanted_by: Option<ObjectId>,
}

/// A thread-local variable to ask the executor about.
#[derive(Default)]
pub(super) struct TlsEntry {
    /// Where the answer goes in the GOT, unless it is only written into code.
    pub(super) place: Option<Place>,
    pub(super) wanted_by: Option<ObjectId>,
}

#[derive(Default)]
pub(super) struct Tables {
    pub(super) imports: Table<GlobalId, Import>,
    pub(super) got: Table<Target, Place>,
    pub(super) stubs: Table<Target, Place>,
    pub(super) tls: Table<(Target, TlsAccess), TlsEntry>,
    pub(super) tls_image: Option<TlsImage>,
    /// The lowest and highest known address that a displacement must reach.
    pub(super) near: Option<[ExecutorAddr; 2]>,
    /// The earlier modules that this one refers to, each with one symbol to show for it.
    pub(super) uses: Table<ModuleId, GlobalId>,
}

impl Tables {
    pub(super) fn new(
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        symbols: &Symbols,
    ) -> Result<Self> {
        let mut tables = Self::default();
        // Later links may want one of these even if this one does not.
        for (id, _) in resolution.globals().filter(|(id, _)| symbols.fallbacks.contains_key(id)) {
            tables.imports.entry(id, Import::default);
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
                    .map_err(|misfit| misfit.at(object, chunk.section, relocation))?;
            }
        }
        layout.chunks = chunks;
        Ok(tables)
    }

    fn scan(
        &mut self,
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        symbols: &Symbols,
        chunk: &Chunk<'_>,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(), Misfit> {
        let (formula, symbol) = (fixup.howto.formula, fixup.symbol);
        if formula == Formula::Nothing {
            return Ok(());
        }
        let (target, addend) = symbols.target(layout, &resolution[chunk.object], chunk, fixup)?;
        let wanted_by = (symbol.binding != Binding::Weak).then_some(chunk.object);
        let near = formula == Formula::Relative && fixup.howto.field.size() < 8;
        if let Some(id) = symbol.global
            && let Definition::Earlier(earlier) = resolution[id].definition
        {
            self.uses.entry(earlier.module, || id);
        }
        match target {
            Target::Host(id) if !formula.is_thread_local() => {
                let import = self.imports.entry(id, Import::default);
                import.near |= near;
                import.wanted_by = import.wanted_by.or(wanted_by);
            }
            Target::Fixed(address) if near => {
                let [lowest, highest] = self.near.unwrap_or([address; 2]);
                self.near = Some([lowest.min(address), highest.max(address)]);
            }
            _ => {}
        }
        if let Position::Tls(start) = chunk.to {
            return self.add_tls_pointer(fixup, start + fixup.offset as u64, target, addend);
        }

        let mut tls_entry = |target, access, in_got: bool| {
            let entry = self.tls.entry((target, access), TlsEntry::default);
            entry.wanted_by = entry.wanted_by.or(wanted_by);
            if in_got {
                entry.place.get_or_insert_with(|| layout.append(Segment::ReadOnly, 16, 8));
            }
        };
        let is_own = matches!(target, Target::Own(_));
        match formula {
            Formula::ToTlsBlockEntry | Formula::FromTlsBlock | Formula::Size if !is_own => {
                return Err(Misfit::NotLocal(demangled(symbol.name)));
            }
            Formula::ToTlsEntry(access) => tls_entry(target, access, true),
            Formula::ToTlsBlockEntry => tls_entry(TLS_BLOCK, TlsAccess::Dynamic, true),
            Formula::FromThreadPointer => tls_entry(target, TlsAccess::Static, false),
            Formula::ToEntry { .. } | Formula::EntryFromGot => self.add_got_entry(layout, target),
            // Whether the stub is used depends on addresses, which are not known yet.
            Formula::Call if !is_own => {
                self.add_got_entry(layout, target);
                let new = || layout.append(Segment::Code, arch::STUB_SIZE, arch::STUB_SIZE);
                self.stubs.entry(target, new);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_got_entry(&mut self, layout: &mut Layout<'_>, target: Target) {
        self.got.entry(target, || layout.append(Segment::ReadOnly, 8, 8));
    }

    /// The executor finishes these, since it needs the image before the link has addresses.
    fn add_tls_pointer(
        &mut self,
        fixup: &Fixup<'_, '_>,
        offset: u64,
        target: Target,
        addend: i64,
    ) -> Result<(), Misfit> {
        let (Formula::Absolute, Field::Any(8), Some(image)) =
            (fixup.howto.formula, fixup.howto.field, &mut self.tls_image)
        else {
            return Err(Misfit::Unknown);
        };
        let (base, known) = match target {
            Target::Own(Position::Memory(place)) => (Some(PointerBase::Place(place)), 0),
            Target::Host(id) => {
                (self.imports.index(id).map(|it| PointerBase::Symbol(it as u32)), 0)
            }
            Target::Fixed(address) => (None, address.0),
            Target::Own(Position::Tls(_)) | Target::EarlierTls { .. } => {
                return Err(Misfit::Unknown);
            }
        };
        Field::Any(8).write(&mut image.bytes[offset as usize..], known.wrapping_add_signed(addend));
        image.pointers.extend(base.map(|base| Pointer { offset, base }));
        Ok(())
    }
}

/// The start of the link's own thread-local block.
pub(super) const TLS_BLOCK: Target = Target::Own(Position::Tls(0));
