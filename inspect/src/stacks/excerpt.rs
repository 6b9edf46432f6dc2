//! Reading only some sections of an ELF file. An engine may have 100 MB of code that nobody needs.

use std::fs::File;

use jitscope_debug_object::Address;
use jitscope_debug_object::image::Stored;
use jitscope_gpu::input::{Budget, Memory, ReadError};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, pod};

/// A file with the same sections, of which only the `wanted` ones have contents. None is compressed.
pub(super) fn read(file: &File, wanted: &[&str]) -> Result<Vec<u8>, ReadError> {
    let (data, budget) = (&ReadCache::new(file), &mut Budget::default());
    let mut header = *FileHeader64::<LE>::parse(data)?;
    let (table, names) = (header.sections(LE, data)?, header.shstrndx(LE, data)? as usize);
    let mut sections = table.iter().as_slice().to_vec();
    let mut excerpt = vec![0; size_of_val(&header)];
    for (index, section) in sections.iter_mut().enumerate().skip(1) {
        let name = table.section_name(LE, section)?;
        let is_wanted = index == names || wanted.iter().any(|it| it.as_bytes() == name);
        let Some((offset, size)) = section.file_range(LE).filter(|_| is_wanted) else {
            section.sh_type.set(LE, elf::SHT_NOBITS);
            continue;
        };
        let stored = (file as &dyn Memory).copy(Address(offset), size, budget)?;
        let flags = section.sh_flags(LE);
        let contents = Stored::of(name, flags, &stored)?.read(budget.left())?;
        section.sh_offset.set(LE, excerpt.len() as u64);
        section.sh_size.set(LE, contents.len() as u64);
        section.sh_flags.set(LE, elf::SectionFlags(flags.0 & !elf::SHF_COMPRESSED.0));
        excerpt.extend_from_slice(&contents);
    }
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, excerpt.len() as u64);
    excerpt[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    excerpt.extend_from_slice(pod::bytes_of_slice(&sections));
    Ok(excerpt)
}
