//! The part of merging DWARF that needs no address: copying the sections, sharing their strings, and
//! the relocations that lead from one into another. That is most of the work, and goes on beside the
//! layout. `jitscope-debug-object` decompresses the sections and joins them.

use std::ops::Range;

use foldhash::HashMap;
use jitscope_debug_object::image::{ImageError, Stored};
use jitscope_debug_object::linked::{DwarfSection, Merger, Part, Reference};
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::error::{FileDefect, FixupError, LinkError, Result};
use crate::input::{Fixup, Object, Relocation, Role, SectionId, Site};
use crate::names::printable;
use crate::relocation::{Formula, Operand, Origin};
use crate::resolve::{ObjectId, Resolution};

/// The most DWARF in one link, once decompressed. With the segments it must fit one message.
const LIMIT: u64 = 1 << 29;

/// From this many bytes on, sharing strings takes time that matters.
const MANY_STRINGS: usize = 32 << 10;

/// The sections in which dead code must be marked together.
pub(crate) const RANGE_SECTIONS: [DwarfSection; 2] = [DwarfSection::RngLists, DwarfSection::Addr];

/// A link's DWARF, whose addresses have yet to be filled in.
#[derive(Default)]
pub(crate) struct Dwarf<'a> {
    pub(crate) merger: Merger,
    /// In the order of the objects.
    pub(crate) deferred: Vec<DeferredRelocation<'a>>,
    /// For each object with range lists, its part of each of the [`RANGE_SECTIONS`].
    pub(crate) range_parts: HashMap<ObjectId, [Range<usize>; 2]>,
    /// A string section of more bytes than this has too little to gain from sharing.
    half_of_strings: usize,
}

/// A relocation that waits for addresses.
pub(crate) struct DeferredRelocation<'a> {
    pub(crate) object: ObjectId,
    pub(crate) section: SectionId,
    pub(crate) relocation: &'a Relocation,
    pub(crate) kind: DwarfSection,
    /// Where its section is in the output's.
    pub(crate) part: Range<u32>,
}

impl<'a> Dwarf<'a> {
    pub(crate) fn new(resolution: &Resolution<'a>) -> Result<Self> {
        let mut dwarf = Self::with_capacity_for(&resolution.objects);
        let (mut parts, mut budget) = (Vec::new(), LIMIT);
        for (id, object) in resolution.objects() {
            jitscope_debug_object::prefetch(object.file.bytes());
            let starts = RANGE_SECTIONS.map(|kind| dwarf.merger.bytes(kind).len());
            dwarf.copy(object, &mut parts, &mut budget)?;
            dwarf.relocate(id, object, &parts)?;
            let ends = RANGE_SECTIONS.map(|kind| dwarf.merger.bytes(kind).len());
            if starts[0] < ends[0] {
                dwarf.range_parts.insert(id, [starts[0]..ends[0], starts[1]..ends[1]]);
            }
        }
        Ok(dwarf)
    }

    /// Room for all of it, since growing a section would touch twice the memory.
    fn with_capacity_for(objects: &[Object<'_>]) -> Self {
        let mut sizes = [(0, 0); DwarfSection::ALL.len()];
        for section in objects.iter().flat_map(|object| &object.sections) {
            if let Role::Dwarf(kind) = section.role {
                let (bytes, references) = &mut sizes[kind as usize];
                *bytes += section.bytes.len();
                *references += section.relocations.len();
            }
        }
        // Damaged sections can overlap, and so add up to far more than their file.
        let most = LIMIT as usize;
        let (strings, _) = sizes[DwarfSection::Str as usize];
        let mut dwarf =
            Self { half_of_strings: (strings / 2).max(MANY_STRINGS), ..Self::default() };
        for (&kind, (bytes, references)) in DwarfSection::ALL.iter().zip(sizes) {
            // What is shared takes an unknown part of that.
            let bytes = if references == 0 { 0 } else { bytes };
            let references = references.min(most / size_of::<Reference>());
            dwarf.merger.reserve(kind, bytes.min(most), references);
        }
        dwarf
    }

    /// Leaves in `parts` what became of each of the object's sections.
    fn copy(
        &mut self,
        object: &Object<'a>,
        parts: &mut Vec<Option<Part<'a>>>,
        budget: &mut u64,
    ) -> Result<()> {
        parts.clear();
        for section in &object.sections {
            let Role::Dwarf(kind) = section.role else {
                parts.push(None);
                continue;
            };
            let stored = Stored::of(section.name, section.header.sh_flags(LE), section.bytes);
            let bytes = stored.and_then(|it| it.read(budget)).map_err(|error| match error {
                ImageError::TooLarge { .. } => {
                    let file = object.file.to_string();
                    LinkError::TooLarge { what: "DWARF", limit: LIMIT, file }.into()
                }
                _ => {
                    let name = printable(section.name);
                    FileDefect::damaged(format_args!("{name} does not decompress"))
                        .in_file(object.file)
                }
            })?;
            let is_bulk = kind == DwarfSection::Str && section.bytes.len() > self.half_of_strings;
            parts.push(Some(match is_bulk {
                true => Part::Whole(kind, self.merger.append(kind, &bytes)),
                false => self.merger.add(kind, bytes, !section.relocations.is_empty()),
            }));
        }
        Ok(())
    }

    fn relocate(
        &mut self,
        id: ObjectId,
        object: &Object<'a>,
        parts: &[Option<Part<'a>>],
    ) -> Result<()> {
        for ((section, input), part) in object.sections().zip(parts) {
            let Some(Part::Whole(kind, range)) = part else { continue };
            for relocation in input.relocations {
                let is_done = Fixup::decode(object, relocation, 0, range.len())
                    .and_then(|fixup| self.refer(parts, *kind, range.start + fixup.offset, &fixup))
                    .map_err(|why| why.at(object, section, relocation))?;
                if !is_done {
                    let (kind, part) = (*kind, range.start as u32..range.end as u32);
                    let rest = DeferredRelocation { object: id, section, relocation, kind, part };
                    self.deferred.push(rest);
                }
            }
        }
        Ok(())
    }

    /// Fills in the field at `at` in the output section `kind`, and says so, if it points into DWARF.
    fn refer(
        &mut self,
        parts: &[Option<Part<'a>>],
        kind: DwarfSection,
        at: usize,
        fixup: &Fixup<'_, '_>,
    ) -> Result<bool, FixupError> {
        let (Formula(Operand::Symbol, Origin::Zero), Site::Section { section, offset }) =
            (fixup.howto.formula, fixup.symbol.site)
        else {
            return Ok(false);
        };
        let Some(part) = &parts[section.0 as usize] else { return Ok(false) };
        let found = self.merger.offset_of(part, offset.wrapping_add_signed(fixup.addend));
        // Every suffix of one long string could be asked for.
        let found = found.filter(|(target, _)| self.merger.bytes(*target).len() as u64 <= LIMIT);
        let (target, value) = found.ok_or(FixupError::Damaged)?;
        let field = fixup.howto.field;
        self.merger.refer(kind, Reference { offset: at as u32, width: field.size, target });
        let bytes = &mut self.merger.bytes_mut(kind)[at..];
        field.apply(bytes, value).map(|()| true).map_err(|unfit| fixup.refuse(unfit, value))
    }
}
