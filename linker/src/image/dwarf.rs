//! What only a linker knows about DWARF: the value of each relocation, and which code is dead.
//! `jitscope-debug-object` decompresses the sections and joins them.

use jitscope_debug_object::image::{ImageError, Stored};
use jitscope_debug_object::linked::{DwarfSection, Merger, Part, Reference};
use jitscope_rpc_schema::TlsAccess;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, elf};

use super::placed::Placed;
use super::{thread_locals, tombstone};
use crate::error::{FileDefect, FixupError, LinkError, Result};
use crate::input::{Fixup, Object, Role, Site};
use crate::layout::Position;
use crate::names::printable;
use crate::plan::{Referent, TLS_BLOCK};
use crate::relocation::{Formula, Operand, Origin};
use crate::resolve::ObjectId;

/// The most DWARF in one link, once decompressed. With the segments it must fit one message.
const LIMIT: u64 = 1 << 29;

/// The fields that hold an address, if the link is the program's.
pub(super) type Addresses = Vec<(u8, u32)>;

struct Relocator<'m, 'p, 'a> {
    placed: &'m Placed<'p, 'a>,
    merger: Merger,
    addresses: Addresses,
    /// By the current object's section index.
    parts: Vec<Option<Part<'a>>>,
    /// Whether the current object got a tombstone.
    has_dead_code: bool,
    /// How much more may be read.
    budget: u64,
}

pub(super) fn merge(placed: &Placed<'_, '_>) -> Result<(Merger, Addresses)> {
    let merger = reserve(&placed.plan.resolution.objects);
    let addresses = Addresses::new();
    let mut relocator = Relocator {
        placed,
        merger,
        addresses,
        parts: Vec::new(),
        has_dead_code: false,
        budget: LIMIT,
    };
    for (id, object) in placed.plan.resolution.objects() {
        relocator.copy(object)?;
        relocator.relocate(id, object)?;
        if std::mem::take(&mut relocator.has_dead_code) {
            relocator.empty_dead_ranges();
        }
    }
    Ok((relocator.merger, relocator.addresses))
}

/// An empty merger with room for what is copied whole.
fn reserve(objects: &[Object<'_>]) -> Merger {
    let mut sizes = [(0, 0); DwarfSection::ALL.len()];
    for section in objects.iter().flat_map(|object| &object.sections) {
        if let Role::Dwarf(kind) = section.role
            && !section.relocations.is_empty()
        {
            let (bytes, references) = &mut sizes[kind as usize];
            *bytes += section.bytes.len();
            *references += section.relocations.len();
        }
    }
    // Damaged sections can overlap, and so add up to far more than their file.
    let most = LIMIT as usize;
    let mut merger = Merger::default();
    for (&kind, (bytes, references)) in DwarfSection::ALL.iter().zip(sizes) {
        merger.reserve(kind, bytes.min(most), references.min(most / size_of::<Reference>()));
    }
    merger
}

impl<'a> Relocator<'_, '_, 'a> {
    fn copy(&mut self, object: &Object<'a>) -> Result<()> {
        self.parts.clear();
        for section in &object.sections {
            let Role::Dwarf(kind) = section.role else {
                self.parts.push(None);
                continue;
            };
            let stored = Stored::of(section.name, section.header.sh_flags(LE), section.bytes);
            let bytes =
                stored.and_then(|it| it.read(&mut self.budget)).map_err(|error| match error {
                    ImageError::TooLarge { .. } => LinkError::TooLarge {
                        what: "DWARF",
                        limit: LIMIT,
                        file: object.file.to_string(),
                    }
                    .into(),
                    _ => {
                        let name = printable(section.name);
                        FileDefect::damaged(format_args!("{name} does not decompress"))
                            .in_file(object.file)
                    }
                })?;
            self.parts.push(Some(self.merger.add(kind, bytes, !section.relocations.is_empty())));
        }
        Ok(())
    }

    fn relocate(&mut self, id: ObjectId, object: &Object<'a>) -> Result<()> {
        for (index, section) in object.sections() {
            let Some(Part::Whole(kind, range)) = &self.parts[index.0 as usize] else { continue };
            let (kind, range) = (*kind, range.clone());
            for relocation in section.relocations {
                Fixup::decode(object, relocation, 0, range.len())
                    .and_then(|fixup| self.apply(id, kind, range.start + fixup.offset, &fixup))
                    .map_err(|why| why.at(object, index, relocation))?;
            }
        }
        Ok(())
    }

    fn empty_dead_ranges(&mut self) {
        // The current object's part of a section is its end.
        let start = |wanted| {
            self.parts.iter().find_map(|part| match part {
                Some(Part::Whole(kind, range)) if *kind == wanted => Some(range.start),
                _ => None,
            })
        };
        let kinds = [DwarfSection::RngLists, DwarfSection::Addr];
        if let ([Some(first), first_address], Some([lists, addresses])) =
            (kinds.map(start), self.merger.several_mut(kinds))
        {
            let addresses = first_address.map_or(&[][..], |start| &addresses[start..]);
            tombstone::empty_dead_ranges(&mut lists[first..], addresses);
        }
    }

    /// Fills in the field at `at` in the output section `kind`.
    fn apply(
        &mut self,
        object: ObjectId,
        kind: DwarfSection,
        at: usize,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(), FixupError> {
        let field = fixup.howto.field;
        let value = match fixup.howto.formula {
            Formula(Operand::Nothing, _) => return Ok(()),
            Formula(Operand::Symbol, Origin::Zero) => match self.offset_in_dwarf(fixup)? {
                Some((target, offset)) => {
                    let reference = Reference { offset: at as u32, width: field.size, target };
                    self.merger.refer(kind, reference);
                    offset
                }
                None => match self.address(object, fixup) {
                    Some(address) => {
                        if self.placed.plan.resolution.is_program && field.size == 8 {
                            self.addresses.push((kind as u8, at as u32));
                        }
                        address
                    }
                    None => {
                        self.has_dead_code = true;
                        let bytes = self.merger.bytes_mut(kind);
                        let dead = tombstone::value(kind, &bytes[at - fixup.offset..]);
                        field.write(&mut bytes[at..], dead);
                        return Ok(());
                    }
                },
            },
            Formula(Operand::TlsBlockOffset, _) => {
                let (Placed { plan, prepared }, offset) =
                    (self.placed, self.tls_offset(object, fixup));
                let bytes = self.merger.bytes_mut(kind);
                let for_lldb = plan.thread_pointer.zip(offset).and_then(|(register, offset)| {
                    let [block, _] = self.placed.tls_answer(TLS_BLOCK, TlsAccess::Static);
                    thread_locals::write_for_lldb(bytes, at, register, block.wrapping_add(offset))
                });
                if for_lldb.is_none() {
                    let distance = offset
                        .zip(prepared.tls_offset)
                        .map(|(it, block)| it.wrapping_add_signed(block));
                    thread_locals::write_for_gdb(
                        bytes,
                        at,
                        field,
                        kind == DwarfSection::Addr,
                        distance,
                    );
                }
                return Ok(());
            }
            // GCC describes values that the large code model computes from the GOT.
            Formula(operand @ (Operand::Symbol | Operand::GotEntry { .. }), Origin::GotStart) => {
                let Placed { plan, prepared } = self.placed;
                let address = match operand {
                    Operand::Symbol => self.address(object, fixup),
                    _ => (self.target(object, fixup))
                        .and_then(|(target, _)| plan.tables.got.get(&target))
                        .map(|entry| prepared.address(*entry).0),
                };
                address
                    .map_or(0, |it| it.wrapping_sub(prepared.address(plan.symbols.additions.got).0))
            }
            _ => return Err(FixupError::Unknown),
        };
        let bytes = &mut self.merger.bytes_mut(kind)[at..];
        field.apply(bytes, value).map_err(|unfit| fixup.refuse(unfit, value))
    }

    /// Where `fixup` points in the output, if it points into DWARF.
    fn offset_in_dwarf(
        &mut self,
        fixup: &Fixup<'_, '_>,
    ) -> Result<Option<(DwarfSection, u64)>, FixupError> {
        let Site::Section { section, offset } = fixup.symbol.site else { return Ok(None) };
        let Some(part) = &self.parts[section.0 as usize] else { return Ok(None) };
        let found = self.merger.offset_of(part, offset.wrapping_add_signed(fixup.addend));
        // Every suffix of one long string could be asked for.
        let found = found.filter(|(kind, _)| self.merger.bytes(*kind).len() as u64 <= LIMIT);
        found.map(Some).ok_or(FixupError::Damaged)
    }

    /// DWARF describes an object's own code, but a variable wherever the link has it.
    fn target(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<(Referent, i64)> {
        let (plan, symbol) = (self.placed.plan, fixup.symbol);
        match symbol
            .global
            .filter(|_| symbol.kind != elf::STT_FUNC || symbol.site == Site::Undefined)
        {
            Some(id) => Some((plan.symbols.definition(id)?, fixup.addend)),
            None => plan.symbols.local(&plan.layout, object, symbol, fixup.addend),
        }
    }

    fn address(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (target, addend) = self.target(object, fixup)?;
        Some(self.placed.address(target).0)
            .filter(|it| *it != 0)
            .map(|it| it.wrapping_add_signed(addend))
    }

    /// In the link's own block.
    fn tls_offset(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (Referent::Own(Position::Tls(offset)), addend) = self.target(object, fixup)? else {
            return None;
        };
        Some(offset.wrapping_add_signed(addend))
    }
}
