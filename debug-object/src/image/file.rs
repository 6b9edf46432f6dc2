//! Where an image's sections and symbols are.

use std::ops::Range;

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

use super::error::ImageError;
use crate::{Address, Region, RegionKind};

/// A little-endian ELF64 file, with its tables found.
#[derive(Debug)]
pub struct Image<'data> {
    /// The whole file.
    pub bytes: &'data [u8],
    /// The file header.
    pub header: &'data FileHeader64<LE>,
    /// The section headers.
    pub sections: SectionTable<'data, FileHeader64<LE>>,
    /// The symbol table, or else the dynamic one.
    pub symbols: SymbolTable<'data, FileHeader64<LE>>,
    /// Whether file offsets stand in for addresses.
    is_spread: bool,
}

impl<'data> Image<'data> {
    /// Finds the tables. If no section has an address, each takes its file offset as one.
    ///
    /// # Errors
    /// If the bytes are not such a file.
    pub fn parse(bytes: &'data [u8]) -> Result<Self, ImageError> {
        let image = Self::parse_as_given(bytes)?;
        let is_spread = image.sections.iter().all(|section| section.sh_addr(LE) == 0);
        Ok(Self { is_spread, ..image })
    }

    /// Finds the tables, and makes up no addresses.
    ///
    /// # Errors
    /// If the bytes are not such a file.
    pub fn parse_as_given(bytes: &'data [u8]) -> Result<Self, ImageError> {
        let header = FileHeader64::<LE>::parse(bytes).ok().filter(|it| it.is_little_endian());
        let header = header.ok_or(ImageError::NotElf)?;
        let sections = header.sections(LE, bytes)?;
        let mut symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        if symbols.is_empty() {
            symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
        }
        Ok(Self { bytes, header, sections, symbols, is_spread: false })
    }

    /// Whether symbols are relative to their sections, and relocations are still to be applied.
    pub fn is_unlinked(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL || self.is_spread
    }

    /// Where a section lies; zero if it is not loaded.
    pub(crate) fn section_address(&self, section: &SectionHeader64<LE>) -> u64 {
        if !section.sh_flags(LE).contains(elf::SHF_ALLOC) {
            0
        } else if self.is_spread {
            section.sh_offset(LE)
        } else {
            section.sh_addr(LE)
        }
    }

    /// The section that defines a symbol.
    pub(crate) fn home(
        &self,
        index: SymbolIndex,
        symbol: &Sym64<LE>,
    ) -> Option<(SectionIndex, &'data SectionHeader64<LE>)> {
        let index = self.symbols.symbol_section(LE, symbol, index).ok()??;
        Some((index, self.sections.section(index).ok()?))
    }

    /// Where a symbol lies.
    pub fn symbol_address(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> u64 {
        let value = symbol.st_value(LE);
        let start = self.home(index, symbol).map_or(0, |(_, it)| self.section_address(it));
        // wasmtime passes an object file off as linked, and leaves its symbols as they were.
        if self.is_unlinked() || value < start { value.wrapping_add(start) } else { value }
    }

    /// The memory that a section takes, if any.
    pub(crate) fn region(&self, section: &SectionHeader64<LE>) -> Option<Region> {
        let (flags, size) = (section.sh_flags(LE), section.sh_size(LE));
        // A thread-local section is a template, and shares its addresses with what follows it.
        if !flags.contains(elf::SHF_ALLOC) || flags.contains(elf::SHF_TLS) || size == 0 {
            return None;
        }
        let kind = if flags.contains(elf::SHF_EXECINSTR) {
            let is_stubs = self.sections.section_name(LE, section) == Ok(b".plt");
            if is_stubs { RegionKind::Stubs } else { RegionKind::Code }
        } else if flags.contains(elf::SHF_WRITE) {
            RegionKind::Data
        } else {
            RegionKind::ReadOnly
        };
        let start = self.section_address(section);
        Some(Region { kind, range: Address(start)..Address(start.wrapping_add(size)) })
    }

    /// Where the code is, in order of address, with sections that touch joined.
    pub fn code(&self) -> Vec<Range<Address>> {
        let regions = self.sections.iter().filter_map(|section| self.region(section));
        let code = regions.filter(|region| region.kind.is_code());
        let mut code: Vec<_> = code.map(|region| region.range).collect();
        code.sort_by_key(|range| range.start);
        code.dedup_by(|next, range| {
            let adjoins = next.start == range.end;
            range.end = if adjoins { next.end } else { range.end };
            adjoins
        });
        code
    }

    /// The bytes of the section called `name`, unless they are compressed.
    pub fn contents(&self, name: &str) -> Option<&'data [u8]> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        let is_compressed = section.sh_flags(LE).contains(elf::SHF_COMPRESSED);
        section.data(LE, self.bytes).ok().filter(|_| !is_compressed)
    }

    /// Whether it has units or a line table.
    pub fn has_dwarf(&self) -> bool {
        let sections = self.sections.iter().filter(|section| section.sh_size(LE) > 0);
        let mut names = sections.flat_map(|section| self.sections.section_name(LE, section));
        names.any(|name| name == b".debug_info" || name == b".debug_line")
    }
}
