//! Rewriting GPU code so that a stock debugger will take its symbols and lines.
//!
//! gdb and most builds of lldb refuse a file for a processor that they do not know, though DWARF is
//! the same for all. So the copy is marked as a shared library for this CPU, less whatever would
//! contradict that.

use jitscope_debug_object::Machine;
use jitscope_debug_object::image::{Image as Elf, overwrite};
use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::input::{Budget, ReadError};

/// A code object as a debugger's library.
pub struct HostLibrary {
    pub bytes: Vec<u8>,
    /// The address of its dynamic section, by which gdb checks the load address.
    pub dynamic: u64,
}

pub fn to_host_library(original: &[u8], budget: &mut Budget) -> Result<HostLibrary, ReadError> {
    let original = Elf::parse(original)?;
    let (was_unlinked, linked) = (original.is_unlinked(), original.to_linked(budget.left())?);
    let elf = Elf::parse(&linked)?;
    let mut copy = linked.clone();

    let mut header = *elf.header;
    (header.e_ident.os_abi, header.e_ident.abi_version) = (elf::ELFOSABI_NONE, 0);
    header.e_machine.set(LE, elf::Machine(Machine::HOST.to_elf()));
    header.e_flags.set(LE, elf::FileFlags(0));
    overwrite(&mut copy, 0, &[header]);

    let mut segments = header.program_headers(LE, &*linked)?.to_vec();
    for segment in segments.iter_mut().filter(|_| was_unlinked) {
        // As with the sections, the offset serves as the address.
        (segment.p_vaddr, segment.p_paddr) = (segment.p_offset, segment.p_offset);
    }
    overwrite(&mut copy, header.e_phoff(LE), &segments);

    let mut sections = elf.sections.iter().as_slice().to_vec();
    for section in sections.iter_mut().skip(1) {
        // The unwind rules name the GPU's registers.
        if !is_portable(section) || elf.sections.section_name(LE, section)? == b".debug_frame" {
            section.sh_type.set(LE, elf::SHT_NULL);
            section.sh_name.set(LE, 0);
            section.sh_size.set(LE, 0);
        }
        // A cubin keeps data of its own in these fields.
        if [elf::SHT_NULL, elf::SHT_PROGBITS, elf::SHT_NOBITS].contains(&section.sh_type(LE)) {
            section.sh_link.set(LE, 0);
            section.sh_info.set(LE, 0);
        }
    }
    if elf.sections.section_by_name(LE, b".text").is_none() {
        let index = header.section_strings_index(LE, &*linked)?.0;
        let names = elf.sections.section(object::SectionIndex(index))?.data(LE, &*linked)?;
        name_one_text(&mut sections, index, names, &mut copy);
    }
    overwrite(&mut copy, header.e_shoff(LE), &sections);

    let dynamic = segments.iter().find(|segment| segment.p_type(LE) == elf::PT_DYNAMIC);
    Ok(HostLibrary { bytes: copy, dynamic: dynamic.map_or(0, |segment| segment.p_vaddr(LE)) })
}

/// Whether the section means the same for every processor. Notes say which system a file is for.
fn is_portable(section: &SectionHeader64<LE>) -> bool {
    section.sh_type(LE).0 < elf::SHT_LOPROC && section.sh_type(LE) != elf::SHT_NOTE
}

/// gdb needs a section called `.text`, and a cubin has only `.text.FUNCTION`. The new name goes on
/// the end of a copy of `names`, the contents of `sections[index]`.
fn name_one_text(
    sections: &mut [SectionHeader64<LE>],
    index: usize,
    names: &[u8],
    file: &mut Vec<u8>,
) {
    const TEXT: &[u8] = b".text\0";
    if let Some(code) =
        sections.iter_mut().find(|section| section.sh_flags(LE).contains(elf::SHF_EXECINSTR))
    {
        code.sh_name.set(LE, names.len() as u32);
        sections[index].sh_offset.set(LE, file.len() as u64);
        sections[index].sh_size.set(LE, (names.len() + TEXT.len()) as u64);
        file.extend([names, TEXT].concat());
    }
}
