//! Finishing an image, so that a reader of plain linked ELF files can take it.
//!
//! The copy has its debug sections decompressed and relocated, and an address for every section
//! and symbol. Nothing moves: decompressed sections are appended, and the rest is patched in place.

use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64};
use object::pod::{Pod, bytes_of, bytes_of_slice};
use object::read::elf::{CompressionHeader, Crel, FileHeader, SectionHeader};

use super::elf::{Elf, has_flag};
use crate::budget::Budget;
use crate::decompress::{Method, decompress};
use crate::read_error::ReadError;

pub(super) fn settle(original: &[u8], budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
    let elf = Elf::parse(original)?;
    let mut copy = original.to_vec();
    let mut sections = elf.sections.iter().as_slice().to_vec();
    for section in &mut sections {
        inflate(section, original, &mut copy, budget)?;
        section.sh_addr.set(LE, elf.section_address(section));
    }
    if elf.is_unlinked() {
        for (index, table) in elf.sections.enumerate() {
            let Some(relocations) = relocations(table, original, budget)? else { continue };
            let target = sections.get(table.sh_info(LE) as usize);
            if let Some(target) = target.filter(|target| !has_flag(target, elf::SHF_ALLOC)) {
                relocate(&elf, &relocations, table, data_mut(target, &mut copy)?)?;
            }
            sections[index.0].sh_type.set(LE, elf::SHT_NULL);
        }
        let mut symbols = elf.symbols.symbols().to_vec();
        for (symbol, (index, original)) in symbols.iter_mut().zip(elf.symbols.enumerate()) {
            symbol.st_value.set(LE, elf.symbol_address(index, original));
        }
        if let Ok(table) = elf.sections.section(elf.symbols.section()) {
            overwrite(&mut copy, table.sh_offset(LE), &symbols);
        }
        let mut header = *elf.header;
        header.e_type.set(LE, elf::ET_DYN);
        copy[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    }
    overwrite(&mut copy, elf.header.e_shoff(LE), &sections);
    Ok(copy)
}

/// Puts a table back where it was read from.
pub(super) fn overwrite<T: Pod>(file: &mut [u8], offset: u64, table: &[T]) {
    let place = file.get_mut(offset as usize..).unwrap_or_default();
    place.iter_mut().zip(bytes_of_slice(table)).for_each(|(old, new)| *old = *new);
}

fn inflate(
    section: &mut SectionHeader64<LE>,
    original: &[u8],
    copy: &mut Vec<u8>,
    budget: &mut Budget,
) -> Result<(), ReadError> {
    let Some((header, ..)) = section.compression(LE, original)? else { return Ok(()) };
    let method = match header.ch_type(LE) {
        elf::ELFCOMPRESS_ZLIB => Method::Zlib,
        elf::ELFCOMPRESS_ZSTD => Method::Zstd,
        other => return Err(ReadError::Unsupported { what: "compression", value: other.0.into() }),
    };
    let packed = section.data(LE, original)?.get(size_of_val(header)..).unwrap_or_default();
    let plain = decompress(method, packed, header.ch_size(LE), budget)?;
    section.sh_offset.set(LE, copy.len() as u64);
    section.sh_size.set(LE, plain.len() as u64);
    section.sh_flags.set(LE, elf::SectionFlags(section.sh_flags(LE).0 & !elf::SHF_COMPRESSED.0));
    copy.extend(plain);
    Ok(())
}

fn data_mut<'a>(
    section: &SectionHeader64<LE>,
    file: &'a mut [u8],
) -> Result<&'a mut [u8], ReadError> {
    let rest = file.get_mut(section.sh_offset(LE) as usize..);
    let data = rest.and_then(|rest| rest.get_mut(..section.sh_size(LE) as usize));
    data.ok_or(ReadError::Truncated("a debug section"))
}

fn relocations(
    table: &SectionHeader64<LE>,
    file: &[u8],
    budget: &mut Budget,
) -> Result<Option<Vec<Crel>>, ReadError> {
    let relocations: Vec<_> = if let Some((entries, _)) = table.rela(LE, file)? {
        entries.iter().map(|entry| Crel::from_rela(entry, LE, false)).collect()
    } else if let Some((entries, _)) = table.rel(LE, file)? {
        entries.iter().map(|entry| Crel::from_rel(entry, LE)).collect()
    } else {
        return Ok(None);
    };
    // Any number of sections can share one long table.
    budget.spend(table.sh_size(LE))?;
    Ok(Some(relocations))
}

/// The width of a relocation that stores a symbol's address. Lines and functions need no other.
fn absolute_width(machine: elf::Machine, kind: elf::RelocationType) -> Option<usize> {
    match (machine, kind.0) {
        (elf::EM_X86_64, 1) | (elf::EM_AMDGPU, 3) | (elf::EM_CUDA, 2) => Some(8),
        (elf::EM_X86_64, 10 | 11) | (elf::EM_AMDGPU, 6) | (elf::EM_CUDA, 1) => Some(4),
        _ => None,
    }
}

fn relocate(
    elf: &Elf,
    relocations: &[Crel],
    table: &SectionHeader64<LE>,
    data: &mut [u8],
) -> Result<(), ReadError> {
    for relocation in relocations {
        let width = absolute_width(elf.header.e_machine(LE), relocation.r_type);
        let (Some(width), Some(index)) = (width, relocation.symbol()) else { continue };
        let field = data.get_mut(relocation.r_offset as usize..).and_then(|it| it.get_mut(..width));
        let field = field.ok_or(ReadError::Truncated("a relocated debug section"))?;
        let mut addend = relocation.r_addend.to_le_bytes();
        if table.sh_type(LE) == elf::SHT_REL {
            addend[..width].copy_from_slice(field);
        }
        let address = elf.symbol_address(index, elf.symbols.symbol(index)?);
        let value = address.wrapping_add(u64::from_le_bytes(addend));
        field.copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Ok(())
}
