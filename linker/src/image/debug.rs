//! The link's one debug object: regions, symbols, unwind rules and DWARF, at final addresses.

use jitscope_debug_object::linked::{Binding, Builder, DwarfSection, SymbolKind};
use jitscope_debug_object::{Address, RegionKind};
use jitscope_rpc_schema::{Place, Segment};
use object::elf;

use super::dwarf::{self, Addresses};
use super::placed::Placed;
use super::relocate::Contents;
use crate::dwarf::Dwarf;
use crate::error::Result;
use crate::input::{Object, Role, Symbol};
use crate::layout::Position;
use crate::parallel;
use crate::plan::{DebugInfo, Referent};
use crate::resolve::ObjectId;

impl Placed<'_, '_> {
    /// The segments, and the parts of the debug object that describes them.
    pub(super) fn write(&self, dwarf: Dwarf<'_>) -> Result<(Contents, Option<Builder>, Addresses)> {
        let (rest, dwarf) = parallel::join(
            self.plan.is_large && !dwarf.deferred.is_empty(),
            || self.contents().map(|contents| (self.outline(&contents), contents)),
            || dwarf::fill_in(self, dwarf),
        );
        let (builder, contents) = rest?;
        let Some(mut builder) = builder else { return Ok((contents, None, Vec::new())) };
        let (merger, addresses) = dwarf?;
        merger.add_to(&mut builder);
        Ok((contents, Some(builder), addresses))
    }

    /// All of the debug object but its DWARF, if there is to be one.
    fn outline(&self, contents: &Contents) -> Option<Builder> {
        let (objects, options) = (self.plan.resolution.objects(), self.plan.debug);
        let mut described =
            objects.filter(|it| !options.require_sections || has_dwarf(it.1)).peekable();
        if options.info == DebugInfo::None || described.peek().is_none() {
            return None;
        }
        let mut builder = Builder::new();
        builder.machine(self.plan.resolution.cpu.machine());
        let kinds = [RegionKind::Code, RegionKind::ReadOnly, RegionKind::Data];
        for (segment, kind) in Segment::ALL.into_iter().zip(kinds) {
            let range = &self.prepared.segments[segment];
            if !range.is_empty() {
                builder.region(kind, Address(range.start.0)..Address(range.end.0));
            }
        }
        for (id, object) in described {
            object.symbols.iter().for_each(|symbol| self.describe(&mut builder, id, symbol));
        }
        let (start, end) = (contents.eh_frame.start, contents.eh_frame.end);
        let address = self.prepared.address(Place { segment: Segment::ReadOnly, offset: start });
        let eh_frame = &contents.segments[Segment::ReadOnly][start as usize..end as usize];
        builder.eh_frame(Address(address.0), eh_frame);
        Some(builder)
    }

    /// Adds `symbol` if it names something in this link's memory.
    fn describe(&self, builder: &mut Builder, object: ObjectId, symbol: &Symbol<'_>) {
        let plan = self.plan;
        let is_label = symbol.name.is_empty() || symbol.name.starts_with(b".L");
        if is_label || matches!(symbol.kind, elf::STT_SECTION | elf::STT_FILE) {
            return;
        }
        let (target, binding) = match symbol.global {
            None => (plan.symbols.own(&plan.layout, object, symbol), Binding::Local),
            Some(id) => {
                let definer = plan.resolution.definer(&plan.resolution[id]);
                let won = definer.is_some_and(|(_, definer)| std::ptr::eq(definer, symbol));
                let fallback =
                    plan.symbols.fallbacks.get(&id).map(|it| Referent::Own(Position::Memory(*it)));
                (fallback.or(plan.symbols.definition(id)).filter(|_| won), Binding::Global)
            }
        };
        let Some(Referent::Own(Position::Memory(place))) = target else { return };
        let (address, segment) =
            (self.prepared.address(place), &self.prepared.segments[place.segment]);
        if segment.contains(&address) {
            let is_code = place.segment == Segment::Code && symbol.kind != elf::STT_OBJECT;
            let kind = if is_code { SymbolKind::Function } else { SymbolKind::Data };
            // An IFUNC's address is its stub's, and its size the resolver's.
            let size = if symbol.kind == elf::STT_GNU_IFUNC { 0 } else { symbol.size };
            let size = size.min(segment.end.0 - address.0);
            builder.symbol(symbol.name, Address(address.0), size, kind, binding);
        }
    }
}

fn has_dwarf(object: &Object<'_>) -> bool {
    object.sections.iter().any(|section| section.role == Role::Dwarf(DwarfSection::Info))
}
