//! What each symbol stands for once sections have their places, including those that the linker
//! defines itself.

use foldhash::HashMap;
use jitscope_rpc_schema::{AllocationId, ExecutorAddr, Place, Segment};
use object::elf;

use super::arch;
use super::eh_frame::FUNCTION_FIELD;
use super::layout::{Chunk, Layout, Position};
use super::object::{Object, Site, Symbol};
use super::relocation::{Fixup, Formula};
use super::resolve::{Definition, Global, GlobalId, ObjectId, Resolution};
use super::scope::{Scope, Value};
use super::section::{Class, Role, Stage};
use crate::error::Misfit;
use crate::names::demangled;

/// What a reference leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Own(Position),
    /// An earlier link's, or an absolute symbol.
    Fixed(ExecutorAddr),
    EarlierTls {
        block: AllocationId,
        offset: u64,
    },
    /// The executor will say, and may say that there is none.
    Host(GlobalId),
}

/// An IFUNC. Its address is a stub that jumps through a slot, which holds the resolver until
/// start-up replaces that with the resolver's answer.
pub(super) struct Indirect {
    pub(super) resolver: Place,
    pub(super) stub: Place,
    pub(super) slot: Place,
}

/// What a global leads to. The two differ only for a lazy function, and are `None` if it lies in
/// a section that is not loaded.
struct Meaning {
    called: Option<Target>,
    named: Option<Target>,
}

pub(super) struct Symbols {
    globals: Vec<Meaning>,
    /// By the position of the resolver.
    indirect: HashMap<Position, usize>,
    pub(super) indirects: Vec<Indirect>,
    /// The link's own copies of variables that give way to the host's.
    pub(super) fallbacks: HashMap<GlobalId, Place>,
    /// Where `.eh_frame` goes on, with the stubs' records and the terminator.
    pub(super) eh_frame_end: Place,
    pub(super) first_stub: Place,
    pub(super) dso_handle: Place,
    pub(super) got: Place,
}

impl Symbols {
    pub(super) fn new(
        resolution: &Resolution<'_>,
        layout: &mut Layout<'_>,
        scope: &impl Scope,
    ) -> Self {
        let mut symbols = Self {
            globals: Vec::with_capacity(resolution.globals.len()),
            indirect: HashMap::default(),
            indirects: Vec::new(),
            fallbacks: HashMap::default(),
            eh_frame_end: layout.append(Segment::ReadOnly, arch::STUB_FRAMES_SIZE + 4, 1),
            first_stub: layout.append(Segment::Code, 0, arch::STUB_SIZE),
            dso_handle: layout.append(Segment::ReadOnly, 8, 8),
            got: layout.append(Segment::ReadOnly, 0, 8),
        };
        for (id, object) in resolution.objects() {
            for symbol in object.symbols.iter().filter(|it| it.kind == elf::STT_GNU_IFUNC) {
                symbols.add_indirect(layout, id, symbol);
            }
        }
        for (id, global) in resolution.globals() {
            let target = symbols.global(resolution, layout, id, global);
            let stub = match global.definition {
                Definition::Earlier(earlier) => earlier.stub,
                _ => scope.own_stub(global.name),
            };
            let stub = stub.map(Target::Fixed);
            symbols.globals.push(Meaning { called: target.or(stub), named: stub.or(target) });
        }
        symbols
    }

    fn add_indirect(&mut self, layout: &mut Layout<'_>, object: ObjectId, symbol: &Symbol<'_>) {
        if let Site::Section { section, offset } = symbol.site
            && let Some(position @ Position::Memory(resolver)) =
                layout.find(object, section, offset)
        {
            self.indirect.entry(position).or_insert_with(|| {
                let stub = layout.append(Segment::Code, arch::STUB_SIZE, arch::STUB_SIZE);
                let slot = layout.append(Segment::Data, 8, 8);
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
    ) -> Option<Target> {
        if let Definition::Earlier(earlier) = global.definition {
            return match earlier.value {
                Value::Address(address) => Some(Target::Fixed(address)),
                Value::ThreadLocal { block, offset } => Some(Target::EarlierTls { block, offset }),
                Value::Unlinked => None,
            };
        }
        let Some((object, symbol)) = resolution.definer(global) else {
            let own = self.linker_defined(resolution, layout, global.name);
            return Some(own.map_or(Target::Host(id), Target::Own));
        };
        let own = layout.commons.get(&id).copied().map(Target::Own);
        let gives_way = || resolution.rivals.take_over(global, symbol);
        match own.or(self.own(layout, object, symbol))? {
            Target::Own(Position::Memory(place))
                if place.segment == Segment::Data && gives_way() =>
            {
                self.fallbacks.insert(id, place);
                Some(Target::Host(id))
            }
            Target::Own(Position::Tls(_)) if gives_way() => Some(Target::Host(id)),
            target => Some(target),
        }
    }

    /// Where `object` itself has `symbol`, whether or not that definition won.
    pub(super) fn own(
        &self,
        layout: &Layout<'_>,
        object: ObjectId,
        symbol: &Symbol<'_>,
    ) -> Option<Target> {
        let position = match symbol.site {
            Site::Section { section, offset } => layout.find(object, section, offset)?,
            Site::Absolute(value) => return Some(Target::Fixed(ExecutorAddr(value))),
            // The null symbol, for a relocation that is all addend.
            Site::Undefined if symbol.global.is_none() => {
                return Some(Target::Fixed(ExecutorAddr(0)));
            }
            Site::Undefined | Site::Common { .. } => return None,
        };
        Some(Target::Own(match symbol.kind {
            elf::STT_GNU_IFUNC => {
                Position::Memory(self.indirects[*self.indirect.get(&position)?].stub)
            }
            _ => position,
        }))
    }

    /// What a call of a global leads to.
    pub(super) fn callee(&self, id: GlobalId) -> Option<Target> {
        self.globals[id.0 as usize].called
    }

    /// What `fixup` refers to, and the addend that is left to add.
    pub(super) fn target(
        &self,
        layout: &Layout<'_>,
        object: &Object<'_>,
        chunk: &Chunk<'_>,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(Target, i64), Misfit> {
        let (symbol, formula) = (fixup.symbol, fixup.howto.formula);
        // An FDE is about this object's copy of a function.
        let describes = fixup.offset as u64 == FUNCTION_FIELD
            && object.section(chunk.section).role == Role::EhFrame;
        let found = match symbol.global.filter(|_| !describes) {
            Some(id) => {
                let Meaning { called, named } = self.globals[id.0 as usize];
                if formula == Formula::Call { called } else { named }.map(|it| (it, fixup.addend))
            }
            None => self.local(layout, chunk.object, symbol, fixup.addend),
        };
        let (target, addend) = match found {
            Some(found) => found,
            // Older compilers put a COMDAT function's landing pads in the object's common table.
            None if object.section(chunk.section).name == b".gcc_except_table" => {
                (Target::Own(chunk.to), 0)
            }
            None => return Err(Misfit::Discarded(demangled(symbol.name))),
        };
        let thread_local = match target {
            Target::Own(Position::Tls(_)) | Target::EarlierTls { .. } => true,
            Target::Own(Position::Memory(_)) | Target::Fixed(_) => false,
            Target::Host(_) => formula.is_thread_local(),
        };
        if thread_local != formula.is_thread_local() && formula != Formula::Size {
            return Err(Misfit::TlsMismatch(demangled(symbol.name)));
        }
        Ok((target, addend))
    }

    /// As [`Self::own`], with an addend. Against a merged section, that is what picks the piece.
    pub(super) fn local(
        &self,
        layout: &Layout<'_>,
        object: ObjectId,
        symbol: &Symbol<'_>,
        addend: i64,
    ) -> Option<(Target, i64)> {
        match symbol.site {
            Site::Section { section, offset }
                if symbol.kind == elf::STT_SECTION && layout.is_merged(object, section) =>
            {
                let position = layout.find(object, section, offset.wrapping_add_signed(addend))?;
                Some((Target::Own(position), 0))
            }
            _ => Some((self.own(layout, object, symbol)?, addend)),
        }
    }

    fn linker_defined(
        &self,
        resolution: &Resolution<'_>,
        layout: &Layout<'_>,
        name: &[u8],
    ) -> Option<Position> {
        if let Some(section) = name.strip_prefix(b"__start_") {
            return Some(layout.enumerable.get(section)?.start);
        }
        if let Some(section) = name.strip_prefix(b"__stop_") {
            return Some(layout.enumerable.get(section)?.end);
        }
        let data = layout.segments[Segment::Data];
        let array = |stage| array_bounds(resolution, layout, stage).unwrap_or([self.got; 2]);
        Some(Position::Memory(match name {
            b"_TLS_MODULE_BASE_" => return Some(Position::Tls(0)),
            b"_GLOBAL_OFFSET_TABLE_" => self.got,
            b"__dso_handle" => self.dso_handle,
            b"__executable_start" => Place { segment: Segment::Code, offset: 0 },
            b"etext" | b"_etext" | b"__etext" => self.first_stub,
            b"data_start" | b"__data_start" => Place { segment: Segment::Data, offset: 0 },
            b"edata" | b"_edata" | b"__bss_start" => {
                Place { segment: Segment::Data, offset: data.filled }
            }
            b"end" | b"_end" => Place { segment: Segment::Data, offset: data.extent.size },
            b"__preinit_array_start" => array(Stage::Preinit)[0],
            b"__preinit_array_end" => array(Stage::Preinit)[1],
            b"__init_array_start" => array(Stage::Init)[0],
            b"__init_array_end" => array(Stage::Init)[1],
            b"__fini_array_start" => array(Stage::Fini)[0],
            b"__fini_array_end" => array(Stage::Fini)[1],
            _ => return None,
        }))
    }
}

fn array_bounds(
    resolution: &Resolution<'_>,
    layout: &Layout<'_>,
    stage: Stage,
) -> Option<[Place; 2]> {
    let class = |chunk: &Chunk<'_>| resolution[chunk.object].section(chunk.section).class();
    let mut places = layout.chunks.iter().filter_map(|chunk| match (class(chunk), chunk.to) {
        (Some(Class::Array(its, _)), Position::Memory(place)) if its == stage => {
            Some([place, place.offset(chunk.bytes.len() as u64)])
        }
        _ => None,
    });
    let first = places.next()?;
    Some([first[0], places.next_back().unwrap_or(first)[1]])
}
