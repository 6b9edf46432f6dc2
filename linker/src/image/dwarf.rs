//! Merging DWARF without parsing it: concatenate each kind of section and apply the relocations.
//!
//! Strings and abbreviation tables are the same in object after object, so they are shared: a
//! string is copied when a relocation first points at it.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use jitscope_debug_object::linked::{Builder, DwarfSection, Reference};
use object::read::elf::CompressionHeader;
use object::{CompressedData, CompressionFormat, LittleEndian as LE, elf, pod};

use super::placed::Placed;
use super::tombstone;
use crate::error::{FileDefect, FixupError, LinkError, Result};
use crate::input::{Fixup, Object, Role, Section, Site};
use crate::layout::Position;
use crate::names::printable;
use crate::plan::Referent;
use crate::relocation::{Field, Formula, Operand, Origin};
use crate::resolve::ObjectId;

/// The most DWARF in one link, once decompressed. With the segments it must fit one message.
const LIMIT: u64 = 1 << 29;

/// One output section.
#[derive(Default)]
struct Output {
    bytes: Vec<u8>,
    references: Vec<Reference>,
    /// Where each shared piece starts, by its hash.
    shared: HashMap<u64, usize>,
}

impl Output {
    fn append(&mut self, bytes: &[u8]) -> usize {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()
    }

    fn share(&mut self, bytes: &[u8]) -> usize {
        let hash = self.shared.hasher().hash_one(bytes);
        match *self.shared.entry(hash).or_insert(self.bytes.len()) {
            start if self.bytes[start..].starts_with(bytes) => start,
            _ => self.append(bytes),
        }
    }
}

/// What became of one of the current object's sections.
enum Copied<'a> {
    No,
    Whole { kind: DwarfSection, start: usize, length: usize },
    OnDemand { kind: DwarfSection, strings: Cow<'a, [u8]> },
}

struct Merger<'m, 'p, 'a> {
    placed: &'m Placed<'p, 'a>,
    /// By [`DwarfSection`].
    outputs: Vec<Output>,
    /// By the current object's section index.
    copied: Vec<Copied<'a>>,
    /// Whether the current object got a tombstone.
    has_dead_code: bool,
    /// How much more may be read.
    budget: u64,
}

/// The output sections, by [`DwarfSection`].
pub(super) struct Merged(Vec<Output>);

impl Merged {
    pub(super) fn add_to(self, builder: &mut Builder) {
        for (&kind, output) in DwarfSection::ALL.iter().zip(self.0) {
            if !output.bytes.is_empty() {
                builder.dwarf(kind, output.bytes, output.references);
            }
        }
    }
}

pub(super) fn merge(placed: &Placed<'_, '_>) -> Result<Merged> {
    let outputs = reserve(&placed.plan.resolution.objects);
    let mut merger =
        Merger { placed, outputs, copied: Vec::new(), has_dead_code: false, budget: LIMIT };
    for (id, object) in placed.plan.resolution.objects() {
        merger.copy(object)?;
        merger.relocate(id, object)?;
        if std::mem::take(&mut merger.has_dead_code) {
            merger.empty_dead_ranges();
        }
    }
    Ok(Merged(merger.outputs))
}

/// Empty outputs with room for what is copied whole. Growing them would touch twice the memory.
fn reserve(objects: &[Object<'_>]) -> Vec<Output> {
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
    let output = |(bytes, references): (usize, usize)| Output {
        bytes: Vec::with_capacity(bytes.min(most)),
        references: Vec::with_capacity(references.min(most / size_of::<Reference>())),
        shared: HashMap::default(),
    };
    sizes.map(output).into()
}

impl<'a> Merger<'_, '_, 'a> {
    fn copy(&mut self, object: &Object<'a>) -> Result<()> {
        self.copied.clear();
        for section in &object.sections {
            let Role::Dwarf(kind) = section.role else {
                self.copied.push(Copied::No);
                continue;
            };
            let damaged = || {
                let name = printable(section.name);
                FileDefect::damaged(format_args!("{name} does not decompress")).in_file(object.file)
            };
            let data = stored(section).ok_or_else(damaged)?;
            self.budget = self.budget.checked_sub(data.uncompressed_size).ok_or_else(|| {
                LinkError::TooLarge { what: "DWARF", limit: LIMIT, file: object.file.to_string() }
            })?;
            let bytes = data.decompress().map_err(|_| damaged())?;
            let (output, length) = (&mut self.outputs[kind as usize], bytes.len());
            self.copied.push(match kind {
                DwarfSection::Str | DwarfSection::LineStr => {
                    Copied::OnDemand { kind, strings: bytes }
                }
                DwarfSection::Abbrev if section.relocations.is_empty() => {
                    Copied::Whole { kind, start: output.share(&bytes), length }
                }
                _ => Copied::Whole { kind, start: output.append(&bytes), length },
            });
        }
        Ok(())
    }

    fn relocate(&mut self, id: ObjectId, object: &Object<'a>) -> Result<()> {
        for (index, section) in object.sections() {
            let Copied::Whole { kind, start, length } = self.copied[index.0 as usize] else {
                continue;
            };
            for relocation in section.relocations {
                Fixup::decode(object, relocation, 0, length)
                    .and_then(|fixup| self.apply(id, kind, start + fixup.offset, &fixup))
                    .map_err(|why| why.at(object, index, relocation))?;
            }
        }
        Ok(())
    }

    fn empty_dead_ranges(&mut self) {
        // The current object's part of a section is its end.
        let start = |wanted| {
            self.copied.iter().find_map(|copied| match *copied {
                Copied::Whole { kind, start, .. } if kind == wanted => Some(start),
                _ => None,
            })
        };
        let kinds = [DwarfSection::RngLists, DwarfSection::Addr];
        if let ([Some(first), first_address], Ok([lists, addresses])) =
            (kinds.map(start), self.outputs.get_disjoint_mut(kinds.map(|kind| kind as usize)))
        {
            let addresses = first_address.map_or(&[][..], |start| &addresses.bytes[start..]);
            tombstone::empty_dead_ranges(&mut lists.bytes[first..], addresses);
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
                    self.outputs[kind as usize].references.push(reference);
                    offset
                }
                None => match self.address(object, fixup) {
                    Some(address) => address,
                    None => {
                        self.has_dead_code = true;
                        let bytes = &mut self.outputs[kind as usize].bytes;
                        let dead = tombstone::value(kind, &bytes[at - fixup.offset..]);
                        field.write(&mut bytes[at..], dead);
                        return Ok(());
                    }
                },
            },
            Formula(Operand::TlsBlockOffset, _) => {
                // GCC relocates only the low half of this operand, and ours may be negative.
                let bytes = &self.outputs[kind as usize].bytes;
                let after_const8u = at > 0 && bytes[at - 1] == DW_OP_CONST8U;
                let is_wide = after_const8u || kind == DwarfSection::Addr;
                let field = if is_wide && bytes.len() >= at + 8 { Field::WORD_64 } else { field };
                let offset = self.tls_offset(object, fixup).unwrap_or(UNREADABLE);
                field.write(&mut self.outputs[kind as usize].bytes[at..], offset);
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
        let bytes = &mut self.outputs[kind as usize].bytes[at..];
        field.apply(bytes, value).map_err(|unfit| fixup.refuse(unfit, value))
    }

    /// Where `fixup` points in the output, if it points into DWARF.
    fn offset_in_dwarf(
        &mut self,
        fixup: &Fixup<'_, '_>,
    ) -> Result<Option<(DwarfSection, u64)>, FixupError> {
        let Site::Section { section, offset } = fixup.symbol.site else { return Ok(None) };
        let offset = offset.wrapping_add_signed(fixup.addend);
        Ok(match &self.copied[section.0 as usize] {
            Copied::No => None,
            Copied::Whole { kind, start, .. } => Some((*kind, offset.wrapping_add(*start as u64))),
            Copied::OnDemand { kind, strings } => {
                let rest = strings.get(offset as usize..).unwrap_or_default();
                let string =
                    std::ffi::CStr::from_bytes_until_nul(rest).map_err(|_| FixupError::Damaged)?;
                let output = &mut self.outputs[*kind as usize];
                let start = output.share(string.to_bytes_with_nul());
                // Every suffix of one long string could be asked for.
                if output.bytes.len() as u64 > LIMIT {
                    return Err(FixupError::Damaged);
                }
                Some((*kind, start as u64))
            }
        })
    }

    /// DWARF describes an object's own code, but a variable wherever the link has it.
    fn target(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<(Referent, i64)> {
        let (plan, symbol) = (self.placed.plan, fixup.symbol);
        match symbol
            .global
            .filter(|_| symbol.kind != elf::STT_FUNC || symbol.site == Site::Undefined)
        {
            Some(id) => Some((plan.symbols.callee(id)?, fixup.addend)),
            None => plan.symbols.local(&plan.layout, object, symbol, fixup.addend),
        }
    }

    fn address(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (target, addend) = self.target(object, fixup)?;
        Some(self.placed.address(target).0)
            .filter(|it| *it != 0)
            .map(|it| it.wrapping_add_signed(addend))
    }

    /// gdb looks for a JIT'd thread-local variable in the process's first block, so the offset is
    /// counted from there.
    fn tls_offset(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (Referent::Own(Position::Tls(offset)), addend) = self.target(object, fixup)? else {
            return None;
        };
        Some(
            offset
                .wrapping_add_signed(addend)
                .wrapping_add_signed(self.placed.prepared.tls_offset?),
        )
    }
}

const DW_OP_CONST8U: u8 = 0x0e;

/// A thread-local offset that makes a debugger fail, rather than show some other memory.
const UNREADABLE: u64 = 1 << 62;

/// A section's bytes as they are in the file, and how to get the real ones.
fn stored<'a>(section: &Section<'a>) -> Option<CompressedData<'a>> {
    if section.has(elf::SHF_COMPRESSED) {
        let (header, data) = pod::from_bytes::<elf::CompressionHeader64<LE>>(section.bytes).ok()?;
        let format = match header.ch_type(LE) {
            elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
            elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
            _ => return None,
        };
        Some(CompressedData { format, data, uncompressed_size: header.ch_size(LE) })
    } else if section.name.starts_with(b".z") {
        let (size, data) = section.bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        let uncompressed_size = u64::from_be_bytes(*size);
        Some(CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size })
    } else {
        Some(CompressedData::none(section.bytes))
    }
}
