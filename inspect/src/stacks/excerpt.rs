//! Reading only some sections of an ELF file. An engine may have 100 MB of code that nobody needs.

use std::borrow::Cow;
use std::fs::File;
use std::thread;

use jitscope_debug_object::Address;
use jitscope_debug_object::image::Stored;
use jitscope_gpu::input::{Budget, Memory, ReadError};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, pod};

/// A compressed section of this size is worth a thread.
const LARGE: usize = 128 << 10;

/// A file with the same sections, of which only the `wanted` ones have contents. None is compressed.
pub(super) fn read(file: &File, wanted: &[&str]) -> Result<Vec<u8>, ReadError> {
    let (data, budget) = (&ReadCache::new(file), &mut Budget::default());
    let mut header = *FileHeader64::<LE>::parse(data)?;
    let (table, names) = (header.sections(LE, data)?, header.shstrndx(LE, data)? as usize);
    let (mut sections, mut kept) = (table.iter().as_slice().to_vec(), Vec::new());
    for (index, section) in sections.iter_mut().enumerate().skip(1) {
        let name = table.section_name(LE, section)?;
        let is_wanted = index == names || wanted.iter().any(|it| it.as_bytes() == name);
        match section.file_range(LE).filter(|_| is_wanted) {
            Some((offset, size)) => {
                kept.push((section, (file as &dyn Memory).copy(Address(offset), size, budget)?))
            }
            None => section.sh_type.set(LE, elf::SHT_NOBITS),
        }
    }

    let contents =
        inflate(kept.iter().map(|(section, bytes)| (section.sh_flags(LE), &bytes[..])), budget)?;
    let mut excerpt = vec![0; size_of_val(&header)];
    excerpt.reserve(
        contents.iter().map(|it| it.len()).sum::<usize>() + size_of_val(table.iter().as_slice()),
    );
    let mut places = Vec::new();
    for contents in contents {
        places.push((excerpt.len() as u64, contents.len() as u64));
        excerpt.extend_from_slice(&contents);
    }
    for ((section, _), (offset, size)) in kept.into_iter().zip(places) {
        section.sh_offset.set(LE, offset);
        section.sh_size.set(LE, size);
        section
            .sh_flags
            .set(LE, elf::SectionFlags(section.sh_flags(LE).0 & !elf::SHF_COMPRESSED.0));
    }
    header.e_phnum.set(LE, 0);
    header.e_shoff.set(LE, excerpt.len() as u64);
    excerpt[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    excerpt.extend_from_slice(pod::bytes_of_slice(&sections));
    Ok(excerpt)
}

fn inflate<'a>(
    sections: impl Iterator<Item = (elf::SectionFlags, &'a [u8])>,
    budget: &mut Budget,
) -> Result<Vec<Cow<'a, [u8]>>, ReadError> {
    thread::scope(|scope| {
        let mut started = Vec::new();
        for (flags, bytes) in sections {
            let stored = Stored::of(b"", flags, bytes)?;
            budget.spend(stored.size())?;
            let read = move || stored.read(&mut stored.size());
            let is_slow = flags.contains(elf::SHF_COMPRESSED) && bytes.len() >= LARGE;
            started.push((
                read,
                is_slow.then(|| thread::Builder::new().spawn_scoped(scope, read).ok()).flatten(),
            ));
        }
        let finished = started
            .into_iter()
            .map(|(read, thread)| thread.and_then(|it| it.join().ok()).unwrap_or_else(read));
        Ok(finished.collect::<Result<_, _>>()?)
    })
}
