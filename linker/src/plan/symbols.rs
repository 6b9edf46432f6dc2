//! What each symbol stands for once sections have their places.

use foldhash::HashMap;
use jitscope_rpc_schema::{AllocationId, ExecutorAddr, Place, Segment};
use object::elf;

use super::linker_symbols::{LinkerSymbol, SyntheticSections};
use crate::error::FixupError;
use crate::input::{Fixup, GlobalId, Object, Role, Site, Symbol};
use crate::layout::{Chunk, FUNCTION_FIELD, Layout, Position};
use crate::names::demangled;
use crate::relocation::{Formula, Operand};
use crate::resolve::{Definition, Global, ObjectId, Resolution, Value};

/// What a reference leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Referent {
    Own(Position),
    /// An earlier link's, or an absolute symbol.
    Fixed(ExecutorAddr),
    /// See [`Substitute::NewStub`].
    NewStub(u32),
    EarlierTls {
        block: AllocationId,
        offset: u64,
    },
    /// The executor will say, and may say that there is none.
    Import(GlobalId),
}

/// An IFUNC. Its address is a stub that jumps through a slot, which holds the resolver until
/// start-up replaces that with the resolver's answer.
pub(crate) struct Indirect {
    pub(crate) resolver: Place,
    pub(crate) stub: Place,
    pub(crate) slot: Place,
}

/// What a link is to use in place of a name's definition.
#[derive(Clone, Copy)]
pub enum Substitute {
    /// A lazy function's stub, wherever its address is taken. Calls go straight to the code.
    Pointer(ExecutorAddr),
    /// A stub for every use, since the function may change or has yet to be found.
    Stub(ExecutorAddr),
    /// As `Stub`, by its number in a table that is reserved along with the link, and near it. It
    /// is not for a program, nor for a link with [addresses in its thread-local
    /// data](crate::input::Section::has_thread_local_addresses), whose requests need the address.
    NewStub(u32),
    /// An earlier version's variable. The link's own copy goes unused.
    Storage(Value),
}

/// What a global leads to. These differ only for a function with a stub, and are `None` if it lies
/// in a section that is not loaded.
#[derive(Clone, Copy)]
struct Meaning {
    defined: Option<Referent>,
    called: Option<Referent>,
    named: Option<Referent>,
    /// Weak, hidden and undefined. No other file may satisfy that, so the host is not asked.
    is_null: bool,
}

impl Referent {
    fn earlier(value: Value) -> Option<Self> {
        match value {
            Value::Address(address) => Some(Self::Fixed(address)),
            Value::ThreadLocal { block, offset } => Some(Self::EarlierTls { block, offset }),
            Value::Unlinked => None,
        }
    }
}

pub(crate) struct Symbols {
    globals: Vec<Meaning>,
    /// By the position of the resolver.
    indirect: HashMap<Position, usize>,
    pub(crate) indirects: Vec<Indirect>,
    /// The link's own copies of variables that give way to the host's.
    pub(crate) fallbacks: HashMap<GlobalId, Place>,
    pub(crate) synthetic: SyntheticSections,
}

impl Symbols {
    pub(crate) fn new(
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        substitute: impl Fn(GlobalId) -> Option<Substitute>,
    ) -> Self {
        let cpu = resolution.cpu;
        // The stubs have unwind rules, and so does each island.
        let frames = cpu.stub_frames_size() * (1 + 2 * layout.runs.len() as u64);
        let mut symbols = Self {
            globals: Vec::with_capacity(resolution.globals.len()),
            indirect: HashMap::default(),
            indirects: Vec::new(),
            fallbacks: HashMap::default(),
            synthetic: SyntheticSections {
                eh_frame_end: layout.append(Segment::ReadOnly, frames + 4, 1),
                first_stub: layout.append(Segment::Code, 0, cpu.stub_size()),
                dso_handle: layout.append(Segment::ReadOnly, 8, 8),
                got: layout.append(Segment::ReadOnly, 0, 8),
            },
        };
        for (id, object) in resolution.objects().filter(|(_, object)| object.ifuncs > 0) {
            for symbol in object.symbols.iter().filter(|it| it.kind == elf::STT_GNU_IFUNC) {
                symbols.add_indirect(layout, cpu.stub_size(), id, symbol);
            }
        }
        for (id, global) in resolution.globals() {
            let substitute = match global.definition {
                Definition::PriorDefinition(earlier) => earlier.stub.map(Substitute::Pointer),
                _ => substitute(id),
            };
            let defined = match substitute {
                Some(Substitute::Storage(value)) => Referent::earlier(value),
                _ => symbols.global(resolution, layout, id, global),
            };
            let at = |stub| Some(Referent::Fixed(stub));
            let (called, named) = match substitute {
                Some(Substitute::Pointer(stub)) => (defined.or(at(stub)), at(stub)),
                Some(Substitute::Stub(stub)) => (at(stub), at(stub)),
                Some(Substitute::NewStub(index)) => {
                    (Some(Referent::NewStub(index)), Some(Referent::NewStub(index)))
                }
                _ => (defined, defined),
            };
            let is_null = global.hidden
                && !global.wanted
                && matches!(global.definition, Definition::None)
                && defined == Some(Referent::Import(id))
                && !(resolution.is_program && matches!(global.name, b"__ehdr_start" | b"_DYNAMIC"));
            symbols.globals.push(Meaning { defined: defined.or(called), called, named, is_null });
        }
        symbols
    }

    fn add_indirect(
        &mut self,
        layout: &mut Layout<'_>,
        stub_size: u64,
        object: ObjectId,
        symbol: &Symbol<'_>,
    ) {
        if let Site::Section { section, offset } = symbol.site
            && let Some(position @ Position::Memory(resolver)) =
                layout.find(object, section, offset)
        {
            self.indirect.entry(position).or_insert_with(|| {
                let stub = layout.append(Segment::Code, stub_size, stub_size);
                let slot =
                    Place { segment: Segment::Data, offset: 8 * self.indirects.len() as u64 };
                self.indirects.push(Indirect { resolver, stub, slot });
                self.indirects.len() - 1
            });
        }
    }

    fn global(
        &mut self,
        resolution: &Resolution<'_>,
        layout: &Layout<'_>,
        id: GlobalId,
        global: &Global<'_>,
    ) -> Option<Referent> {
        if let Definition::PriorDefinition(earlier) = global.definition {
            return Referent::earlier(earlier.value);
        }
        let Some((object, symbol)) = resolution.definer(global) else {
            let own = LinkerSymbol::named(global.name)
                .and_then(|it| it.position(resolution, layout, &self.synthetic));
            return Some(own.map_or(Referent::Import(id), Referent::Own));
        };
        let own = layout.commons.get(&id).copied().map(Referent::Own);
        let gives_way = || resolution.shared.preempts(global, symbol);
        match own.or(self.own(layout, object, symbol))? {
            Referent::Own(Position::Memory(place))
                if place.segment == Segment::Data && gives_way() =>
            {
                self.fallbacks.insert(id, place);
                Some(Referent::Import(id))
            }
            Referent::Own(Position::Tls(_)) if gives_way() => Some(Referent::Import(id)),
            target => Some(target),
        }
    }

    /// Where `object` itself has `symbol`, whether or not that definition won.
    pub(crate) fn own(
        &self,
        layout: &Layout<'_>,
        object: ObjectId,
        symbol: &Symbol<'_>,
    ) -> Option<Referent> {
        let position = match symbol.site {
            Site::Section { section, offset } => layout.find(object, section, offset)?,
            Site::Absolute(value) => return Some(Referent::Fixed(ExecutorAddr(value))),
            // The null symbol, for a relocation that is all addend.
            Site::Undefined if symbol.global.is_none() => {
                return Some(Referent::Fixed(ExecutorAddr(0)));
            }
            Site::Undefined | Site::Common { .. } => return None,
        };
        Some(Referent::Own(match symbol.kind {
            elf::STT_GNU_IFUNC => {
                Position::Memory(self.indirects[*self.indirect.get(&position)?].stub)
            }
            _ => position,
        }))
    }

    /// Where a global is defined, whatever stub it may have.
    pub(crate) fn definition(&self, id: GlobalId) -> Option<Referent> {
        self.globals[id.0 as usize].defined
    }

    /// What code gets when it takes a global's address.
    pub(crate) fn named(&self, id: GlobalId) -> Option<Referent> {
        self.globals[id.0 as usize].named
    }

    /// What `fixup` refers to, and the addend that is left to add.
    pub(crate) fn target(
        &self,
        layout: &Layout<'_>,
        object: &Object<'_>,
        chunk: &Chunk<'_>,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(Referent, i64), FixupError> {
        let (symbol, Formula(operand, _)) = (fixup.symbol, fixup.howto.formula);
        // An FDE is about this object's copy of a function.
        let describes = fixup.offset as u64 == FUNCTION_FIELD
            && object.section(chunk.section).role == Role::EhFrame;
        let found = match symbol.global.filter(|_| !describes) {
            Some(id) if self.globals[id.0 as usize].is_null && !operand.is_thread_local() => {
                Some((Referent::Fixed(ExecutorAddr(0)), fixup.addend))
            }
            Some(id) => {
                let Meaning { called, named, .. } = self.globals[id.0 as usize];
                if operand == Operand::Callee { called } else { named }.map(|it| (it, fixup.addend))
            }
            None => self.local(layout, chunk.object, symbol, fixup.addend),
        };
        let (target, addend) = match found {
            Some(found) => found,
            // Older compilers put a COMDAT function's landing pads in the object's common table.
            None if object.section(chunk.section).name == b".gcc_except_table" => {
                (Referent::Own(chunk.to), 0)
            }
            None => return Err(FixupError::Discarded(demangled(symbol.name))),
        };
        let thread_local = match target {
            Referent::Own(Position::Tls(_)) | Referent::EarlierTls { .. } => true,
            Referent::Own(Position::Memory(_)) | Referent::Fixed(_) | Referent::NewStub(_) => false,
            Referent::Import(_) => operand.is_thread_local(),
        };
        if thread_local != operand.is_thread_local() && operand != Operand::Size {
            return Err(FixupError::TlsMismatch(demangled(symbol.name)));
        }
        Ok((target, addend))
    }

    /// As [`Self::own`], with an addend. Against a merged section, that is what picks the piece.
    pub(crate) fn local(
        &self,
        layout: &Layout<'_>,
        object: ObjectId,
        symbol: &Symbol<'_>,
        addend: i64,
    ) -> Option<(Referent, i64)> {
        match symbol.site {
            Site::Section { section, offset }
                if symbol.kind == elf::STT_SECTION && layout.is_merged(object, section) =>
            {
                let position = layout.find(object, section, offset.wrapping_add_signed(addend))?;
                Some((Referent::Own(position), 0))
            }
            _ => Some((self.own(layout, object, symbol)?, addend)),
        }
    }
}
