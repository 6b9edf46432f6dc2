//! The fixed-size records of the ELF files that jitscope writes.

use std::ops::Range;

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::{I64, LittleEndian as LE, U16, U32, U64};

use crate::Machine;

/// The flags of a segment of variables.
pub const READ_WRITE: elf::ProgramFlags = elf::ProgramFlags(elf::PF_R.0 | elf::PF_W.0);

/// The header of a file with no sections. Those of its `segments` follow at once.
pub fn file_header(machine: Machine, kind: elf::FileType, segments: u16) -> FileHeader64<LE> {
    let size = size_of::<FileHeader64<LE>>() as u16;
    let (table, entry_size) =
        if segments == 0 { (0, 0) } else { (size, size_of::<ProgramHeader64<LE>>() as u16) };
    FileHeader64 {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, kind),
        e_machine: U16::new(LE, machine.cpu().e_machine),
        e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
        e_entry: U64::default(),
        e_phoff: U64::new(LE, table.into()),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, size),
        e_phentsize: U16::new(LE, entry_size),
        e_phnum: U16::new(LE, segments),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }
}

/// What a program header says.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Such as `PT_LOAD`.
    pub kind: elf::ProgramType,
    /// The access to its memory.
    pub flags: elf::ProgramFlags,
    /// Its addresses.
    pub memory: Range<u64>,
    /// The offsets of its contents. Memory beyond their length is zeros.
    pub file: Range<u64>,
    /// What its address and offset agree modulo.
    pub align: u64,
}

impl Segment {
    /// For `offsets` of a file that is mapped whole at `base`.
    pub fn mapped(
        kind: elf::ProgramType,
        flags: elf::ProgramFlags,
        offsets: Range<u64>,
        base: u64,
    ) -> Self {
        let memory = base + offsets.start..base + offsets.end;
        Self { kind, flags, memory, file: offsets, align: 8 }
    }

    /// Without one of these the loader makes every stack executable.
    pub fn stack(is_executable: bool) -> Self {
        let flags = if is_executable { READ_WRITE | elf::PF_X } else { READ_WRITE };
        Self::mapped(elf::PT_GNU_STACK, flags, 0..0, 0)
    }

    /// The record for the file.
    pub fn header(&self) -> ProgramHeader64<LE> {
        ProgramHeader64 {
            p_type: U32::new(LE, self.kind),
            p_flags: U32::new(LE, self.flags),
            p_offset: U64::new(LE, self.file.start),
            p_vaddr: U64::new(LE, self.memory.start),
            p_paddr: U64::new(LE, self.memory.start),
            p_filesz: U64::new(LE, self.file.end - self.file.start),
            p_memsz: U64::new(LE, self.memory.end - self.memory.start),
            p_align: U64::new(LE, self.align),
        }
    }
}

/// An entry of a dynamic section.
pub fn dynamic_entry((tag, value): (elf::DynamicTag, u64)) -> Dyn64<LE> {
    Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) }
}

/// `name` is an offset in the string table. A symbol with no `value` is undefined.
pub fn dynamic_symbol(
    name: u64,
    info: elf::SymbolInfo,
    value: Option<u64>,
    size: u64,
) -> Sym64<LE> {
    // The loader reads no sections, so any index that is not special means "defined here".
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
