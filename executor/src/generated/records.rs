//! The fixed-size records of an ELF file for this CPU.

use std::ops::Range;

use jitscope_debug_object::{Machine, elf_header};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64};

pub(crate) const READ_WRITE: elf::ProgramFlags = elf::ProgramFlags(elf::PF_R.0 | elf::PF_W.0);

/// The program headers follow it at once.
pub(crate) fn header(kind: elf::FileType, segments: usize) -> FileHeader64<LE> {
    elf_header(Machine::HOST, kind, segments as u16)
}

/// A program header for `range`, all of it from a file that is mapped whole at `file_start`.
pub(crate) fn segment(
    kind: elf::ProgramType,
    flags: elf::ProgramFlags,
    range: Range<u64>,
    file_start: u64,
) -> ProgramHeader64<LE> {
    let align = if kind == elf::PT_LOAD { rustix::param::page_size() as u64 } else { 8 };
    ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, flags),
        p_offset: U64::new(LE, range.start - file_start),
        p_vaddr: U64::new(LE, range.start),
        p_paddr: U64::new(LE, range.start),
        p_filesz: U64::new(LE, range.end - range.start),
        p_memsz: U64::new(LE, range.end - range.start),
        p_align: U64::new(LE, align),
    }
}

/// Without one of these the loader makes every stack executable.
pub(crate) fn stack(is_executable: bool) -> ProgramHeader64<LE> {
    let flags = if is_executable { READ_WRITE | elf::PF_X } else { READ_WRITE };
    segment(elf::PT_GNU_STACK, flags, 0..0, 0)
}

pub(crate) fn entry((tag, value): (elf::DynamicTag, u64)) -> Dyn64<LE> {
    Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) }
}

/// `name` is an offset in the string table. A symbol with no `value` is undefined.
pub(crate) fn symbol(name: u64, info: elf::SymbolInfo, value: Option<u64>, size: u64) -> Sym64<LE> {
    // With no sections, any index that is not special means "defined here".
    let section = if value.is_some() { elf::SymbolSection(1) } else { elf::SHN_UNDEF };
    Sym64 {
        st_name: U32::new(LE, name as u32),
        st_info: info,
        st_shndx: U16::new(LE, section),
        st_value: U64::new(LE, value.unwrap_or(0)),
        st_size: U64::new(LE, size),
        ..Sym64::default()
    }
}
