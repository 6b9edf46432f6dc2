//! How every ELF file that jitscope writes begins.

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian as LE, U16, U32, U64};

use crate::Machine;

/// The header of a file with no sections. Those of its `segments` follow at once.
pub fn elf_header(machine: Machine, kind: elf::FileType, segments: u16) -> FileHeader64<LE> {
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
