//! Reading only some sections of an ELF file. An engine may have 100 MB of code that nobody needs.

use std::fs::File;
use std::panic::resume_unwind;
use std::thread;

use jitscope_debug_object::Address;
use jitscope_debug_object::image::Stored;
use jitscope_gpu::input::{Budget, Memory, ReadError};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, pod};

/// A section of this size is worth a thread.
const LARGE: usize = 512 << 10;

/// Where a section's contents come from.
enum Source {
    Offset(u64),
    Compressed(Vec<u8>),
}

/// A file with the same sections, of which only the `wanted` ones have contents. None is compressed.
pub(super) fn read(file: &File, wanted: &[&str]) -> Result<Vec<u8>, ReadError> {
    let (data, budget) = (&ReadCache::new(file), &mut Budget::default());
    let mut header = *FileHeader64::<LE>::parse(data)?;
    let (table, names) = (header.sections(LE, data)?, header.shstrndx(LE, data)? as usize);
    let mut sections = table.iter().as_slice().to_vec();
    let tables_size = size_of_val(&header) + size_of_val(&sections[..]);
    let (mut sources, mut end) = (Vec::new(), tables_size);
    for (index, section) in sections.iter_mut().enumerate().skip(1) {
        let name = table.section_name(LE, section)?;
        let is_wanted = index == names || wanted.iter().any(|it| it.as_bytes() == name);
        let Some((offset, size)) = section.file_range(LE).filter(|_| is_wanted) else {
            section.sh_type.set(LE, elf::SHT_NOBITS);
            continue;
        };
        let flags = section.sh_flags(LE);
        let (size, source) = if flags.contains(elf::SHF_COMPRESSED) {
            let bytes = (file as &dyn Memory).copy(Address(offset), size, budget)?;
            (compressed(&bytes)?.size(), Source::Compressed(bytes))
        } else {
            (size, Source::Offset(offset))
        };
        section.sh_offset.set(LE, end as u64);
        section.sh_size.set(LE, size);
        section.sh_flags.set(LE, elf::SectionFlags(flags.0 & !elf::SHF_COMPRESSED.0));
        let size = budget.spend(size)?;
        sources.push((source, size));
        end += size;
    }
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, size_of_val(&header) as u64);

    let mut excerpt = vec![0; end];
    let (tables, contents) = excerpt.split_at_mut(tables_size);
    tables.copy_from_slice(&[pod::bytes_of(&header), pod::bytes_of_slice(&sections)].concat());
    fill(file, &sources, contents).map(|()| excerpt)
}

fn compressed(bytes: &[u8]) -> Result<Stored<'_>, ReadError> {
    Ok(Stored::of(b"", elf::SHF_COMPRESSED, bytes)?)
}

fn fill(file: &File, sources: &[(Source, usize)], mut rest: &mut [u8]) -> Result<(), ReadError> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (source, size) in sources {
            let into = rest.split_off_mut(..*size).unwrap_or_default();
            let mut read = move || match source {
                Source::Offset(offset) => file.read(Address(*offset), into),
                Source::Compressed(bytes) => Ok(compressed(bytes)?.read_into(into)?),
            };
            if *size < LARGE {
                read()?;
            } else {
                threads.push(thread::Builder::new().spawn_scoped(scope, read)?);
            }
        }
        threads
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
