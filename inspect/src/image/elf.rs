//! Where the code and the functions of an image are.
//!
//! Images come in three states. A linked file has its addresses. LLVM registers an object file
//! with section addresses filled in and symbols still relative to them. A cubin has every section
//! at zero; here each takes its file offset as its address, so that no two overlap.

use std::collections::HashSet;

use jitscope_debug_object::demangle;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};

use super::{Contents, Function, gpu};
use crate::budget::Budget;
use crate::ids::Address;
use crate::read_error::ReadError;

/// In `st_other`: a cubin's function is a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;

pub(super) struct Elf<'data> {
    pub(super) header: &'data FileHeader64<LE>,
    pub(super) sections: SectionTable<'data, FileHeader64<LE>>,
    pub(super) symbols: SymbolTable<'data, FileHeader64<LE>>,
    /// Whether the file gives any section an address.
    placed: bool,
}

pub(super) fn has_flag(section: &SectionHeader64<LE>, flag: elf::SectionFlags) -> bool {
    section.sh_flags(LE).0 & flag.0 != 0
}

impl<'data> Elf<'data> {
    pub(super) fn parse(bytes: &'data [u8]) -> Result<Self, ReadError> {
        let header = FileHeader64::<LE>::parse(bytes).ok().filter(|it| it.is_little_endian());
        let header = header.ok_or(ReadError::Not("a 64-bit little-endian ELF file"))?;
        let sections = header.sections(LE, bytes)?;
        let mut symbols = sections.symbols(LE, bytes, elf::SHT_SYMTAB)?;
        if symbols.is_empty() {
            symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
        }
        let placed = sections.iter().any(|section| section.sh_addr(LE) != 0);
        Ok(Self { header, sections, symbols, placed })
    }

    /// Whether symbols are relative to their sections, and relocations are still to be applied.
    pub(super) fn is_unlinked(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL || !self.placed
    }

    pub(super) fn section_address(&self, section: &SectionHeader64<LE>) -> u64 {
        if !has_flag(section, elf::SHF_ALLOC) {
            0
        } else if self.placed {
            section.sh_addr(LE)
        } else {
            section.sh_offset(LE)
        }
    }

    fn section_of(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> Option<&SectionHeader64<LE>> {
        let index: SectionIndex = self.symbols.symbol_section(LE, symbol, index).ok()??;
        self.sections.section(index).ok()
    }

    pub(super) fn symbol_address(&self, index: SymbolIndex, symbol: &Sym64<LE>) -> u64 {
        let value = symbol.st_value(LE);
        let start = self.section_of(index, symbol).map_or(0, |it| self.section_address(it));
        // wasmtime passes an object file off as linked, and leaves its symbols as they were.
        if self.is_unlinked() || value < start { value.wrapping_add(start) } else { value }
    }

    pub(super) fn contents(
        &self,
        bias: Address,
        budget: &mut Budget,
    ) -> Result<Contents, ReadError> {
        let mut contents = Contents { gpu: gpu::model(self.header), ..Contents::default() };
        for section in self.sections.iter().filter(|section| section.sh_size(LE) > 0) {
            let name = self.sections.section_name(LE, section)?;
            contents.dwarf |= name == b".debug_info" || name == b".debug_line";
            if has_flag(section, elf::SHF_ALLOC) && has_flag(section, elf::SHF_EXECINSTR) {
                let start = bias + self.section_address(section);
                contents.code.push(start..start + section.sh_size(LE));
            }
        }
        contents.code.sort_by_key(|range| range.start);
        contents.code.dedup_by(|next, range| {
            let adjoins = next.start == range.end;
            range.end = if adjoins { next.end } else { range.end };
            adjoins
        });
        contents.functions = self.functions(bias, budget)?;
        Ok(contents)
    }

    fn functions(&self, bias: Address, budget: &mut Budget) -> Result<Vec<Function>, ReadError> {
        let is_cubin = self.header.e_machine(LE) == elf::EM_CUDA;
        let mut functions = Vec::new();
        // An AMDGPU kernel is a function `NAME` that has a descriptor `NAME.kd`.
        let mut described = HashSet::new();
        for (index, symbol) in self.symbols.enumerate().filter(|(_, it)| !it.is_undefined(LE)) {
            let name = self.symbols.symbol_name(LE, symbol)?;
            // Any number of symbols can share one long name.
            budget.spend(name.len() as u64)?;
            if symbol.st_type() == elf::STT_FUNC {
                functions.push(Function {
                    name: demangle(name),
                    symbol: String::from_utf8_lossy(name).into_owned(),
                    address: Some(bias + self.symbol_address(index, symbol)),
                    size: symbol.st_size(LE),
                    kernel: is_cubin && symbol.st_other().0 & STO_CUDA_ENTRY != 0,
                });
            } else if self.header.e_machine(LE) == elf::EM_AMDGPU {
                described.extend(name.strip_suffix(b".kd"));
            }
        }
        for function in &mut functions {
            function.kernel |= described.contains(function.symbol.as_bytes());
        }
        functions.sort_by_key(|function| function.address);
        Ok(functions)
    }
}
