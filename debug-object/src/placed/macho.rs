//! From Mach-O to a debug object, which both debuggers read as ELF. gdb reads no Mach-O on Linux.

use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionKind, macho};

use super::macho_file::{File, Section, Space};
use super::macho_unwind;
use crate::adopt::find_references;
use crate::linked::{Binding, Builder, DwarfSection, Merger, SymbolKind};
use crate::{Address, DebugObject, Error, RegionKind};

/// Any number of symbols can share one long name.
const MAX_NAMES: usize = 1 << 29;

pub(super) fn convert(file: &File<'_>) -> Result<DebugObject, Error> {
    let (mut builder, mut dwarf, mut is_loaded) = (Builder::new(), Merger::default(), false);
    builder.machine(file.machine);
    for section in file.object.sections() {
        if let Some(kind) = dwarf_kind(&section) {
            if !dwarf.bytes(kind).is_empty() {
                return Err(Error::DuplicateSection(kind));
            }
            dwarf.append(kind, &file.relocated(&section, Space::Loaded)?);
        } else if let (Some(start), Some(kind)) =
            (file.start(section.index()), region_kind(&section))
        {
            builder.region(kind, start..Address(start.0.wrapping_add(section.size())));
            is_loaded = true;
        }
    }
    if !is_loaded {
        return Err(Error::nothing_loaded());
    }
    add_symbols(file, &mut builder)?;
    macho_unwind::add_rules(file, &mut dwarf)?;
    find_references(&mut dwarf)?;
    dwarf.add_to(&mut builder);
    builder.finish()
}

/// `.debug_info` is `__debug_info` here, and a name is cut after 16 bytes.
fn dwarf_kind(section: &Section<'_, '_>) -> Option<DwarfSection> {
    let stem = section.name_bytes().ok()?.strip_prefix(b"__")?;
    let mut kinds = DwarfSection::ALL.iter().copied().filter(|kind| !kind.is_index());
    kinds.find(|kind| kind.name().as_bytes()[1..].iter().take(14).eq(stem))
}

/// `None` for what holds nothing that a debugger would look up by address.
fn region_kind(section: &Section<'_, '_>) -> Option<RegionKind> {
    let flags = section.macho_section().flags.get(LE).0;
    let is_template = matches!(section.kind(), SectionKind::Tls | SectionKind::UninitializedTls);
    let is_rules = section.name_bytes() == Ok(b"__eh_frame");
    if section.size() == 0 || flags & macho::S_ATTR_DEBUG.0 != 0 || is_template || is_rules {
        None
    } else if flags & (macho::S_ATTR_PURE_INSTRUCTIONS.0 | macho::S_ATTR_SOME_INSTRUCTIONS.0) != 0 {
        Some(RegionKind::Code)
    } else if section.segment_name_bytes() == Ok(Some(b"__TEXT")) {
        Some(RegionKind::ReadOnly)
    } else {
        Some(RegionKind::Data)
    }
}

/// Mach-O symbols have no size, so each reaches to the next or to the end of its section.
fn add_symbols(file: &File<'_>, builder: &mut Builder) -> Result<(), Error> {
    let (mut symbols, mut budget) = (Vec::new(), MAX_NAMES);
    for symbol in file.object.symbols() {
        let Some(section) = symbol.section_index() else { continue };
        let name = symbol.name_bytes().map_err(Error::object_file)?;
        budget = budget.checked_sub(name.len()).ok_or(Error::TooLarge)?;
        let name = match name {
            // The assembler's own labels.
            [] | [b'_'] | [b'l' | b'L', ..] => continue,
            [b'_', name @ ..] => name,
            name => name,
        };
        let binding = if symbol.is_local() { Binding::Local } else { Binding::Global };
        symbols.push((section.0, symbol.address(), name, binding));
    }
    symbols.sort_by_key(|&(section, address, ..)| (section, address));

    for &(index, address, name, binding) in &symbols {
        let section = file.object.section_by_index(object::SectionIndex(index));
        let section = section.map_err(Error::object_file)?;
        let (Some(start), Some(kind)) = (file.start(section.index()), region_kind(&section)) else {
            continue;
        };
        let next = symbols.get(symbols.partition_point(|it| (it.0, it.1) <= (index, address)));
        let end =
            next.filter(|next| next.0 == index).map(|next| next.1.wrapping_sub(section.address()));
        let offset = address.wrapping_sub(section.address());
        let size = end.unwrap_or(section.size()).saturating_sub(offset);
        let kind = if kind == RegionKind::Code { SymbolKind::Function } else { SymbolKind::Data };
        builder.symbol(name, Address(start.0.wrapping_add(offset)), size, kind, binding);
    }
    Ok(())
}
