//! Writing the copy. No byte of the core moves:
//!
//! ```text
//! the core, with its descriptors patched | entries and merged images | program headers
//! ```

use std::fs::File;
use std::os::unix::fs::FileExt;

use jitscope_debug_object::records::Segment;
use jitscope_debug_object::{Address, Elf};
use jitscope_gpu::input::{PAGE_SIZE, ReadError};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache, pod};

use super::copy;
use crate::process::{CoreFile, Program};
use crate::sources::jit::{CodeEntry, Descriptor};

/// The addresses that every machine allows a process, less those that a null pointer reaches.
const USABLE: std::ops::Range<u64> = 1 << 32..1 << 47;

/// What a descriptor is to list.
pub(super) struct List {
    pub(super) descriptor_offset: u64,
    pub(super) payloads: Vec<Payload>,
}

pub(super) enum Payload {
    Merged(Elf),
    /// Its image stays where it is in the process's memory.
    Kept(CodeEntry),
}

pub(super) fn write_copy(core: &CoreFile, lists: &[List], copy: &File) -> Result<(), ReadError> {
    let (data, original) = (&ReadCache::new(core.file()), core.file().metadata()?);
    let mut header = *FileHeader64::<LE>::parse(data)?;
    let mut segments = header.program_headers(LE, data)?.to_vec();
    // In a core that was cut short, what is missing must not turn into zeros or into our bytes.
    for segment in &mut segments {
        let present = original.len().saturating_sub(segment.p_offset(LE));
        segment.p_filesz.set(LE, segment.p_filesz(LE).min(present));
    }
    let address = vacant_address(core, &segments)?;
    copy::with_holes(core.file(), copy)?;

    let mut contents = Vec::new();
    for list in lists {
        let first = append_list(&mut contents, Address(address), &list.payloads);
        copy.write_all_at(&Descriptor::at_rest(first).encode(), list.descriptor_offset)?;
    }
    contents.resize(contents.len().next_multiple_of(PAGE_SIZE as usize), 0);
    let (offset, size) = (original.len().next_multiple_of(PAGE_SIZE), contents.len() as u64);
    copy.write_all_at(&contents, offset)?;

    let is_below =
        |it: &ProgramHeader64<LE>| it.p_type(LE) != elf::PT_LOAD || it.p_vaddr(LE) < address;
    let place = segments.iter().take_while(|segment| is_below(segment)).count();
    let (memory, file) = (address..address + size, offset..offset + size);
    let added = Segment { kind: elf::PT_LOAD, flags: elf::PF_R, memory, file, align: PAGE_SIZE };
    segments.insert(place, added.header());
    copy.write_all_at(pod::bytes_of_slice(&segments), offset + size)?;
    header.e_phoff.set(LE, offset + size);
    match u16::try_from(segments.len()).ok().filter(|&count| count < elf::PN_XNUM) {
        Some(count) => header.e_phnum.set(LE, count),
        None => {
            let too_many = ReadError::Not("a core with room for another segment");
            let mut first = *header.section_0(LE, data)?.ok_or(too_many)?;
            first.sh_info.set(LE, segments.len() as u32);
            copy.write_all_at(pod::bytes_of(&first), header.e_shoff(LE))?;
            header.e_phnum.set(LE, elf::PN_XNUM);
        }
    }
    copy.write_all_at(pod::bytes_of(&header), 0)?;
    // gdb warns if the program is newer than the core.
    Ok(copy.set_modified(original.modified()?)?)
}

/// The middle of the widest gap in the process's memory.
fn vacant_address(core: &CoreFile, segments: &[ProgramHeader64<LE>]) -> Result<u64, ReadError> {
    let dumped =
        segments.iter().map(|it| (it.p_vaddr(LE), it.p_vaddr(LE).saturating_add(it.p_memsz(LE))));
    let mapped = core.mappings()?.into_iter().map(|it| (it.range.start.0, it.range.end.0));
    let mut taken: Vec<_> = dumped.chain(mapped).filter(|&(start, _)| start < USABLE.end).collect();
    taken.push((USABLE.end, USABLE.end));
    taken.sort_unstable();
    let gaps = taken.into_iter().scan(USABLE.start, |reach, (start, end)| {
        let gap = (start.saturating_sub(*reach), *reach);
        *reach = end.max(*reach);
        Some(gap)
    });
    let (width, start) = gaps.max().unwrap_or_default();
    Ok((start + width / 2) / PAGE_SIZE * PAGE_SIZE)
}

/// Appends the entries and then their images to a segment at `base`, and returns the head.
fn append_list(segment: &mut Vec<u8>, base: Address, payloads: &[Payload]) -> Address {
    let start = segment.len() as u64;
    let entry = |index: Option<usize>| {
        index
            .filter(|&it| it < payloads.len())
            .map_or(Address::NULL, |it| base + start + it as u64 * CodeEntry::SIZE)
    };
    let (mut images, first_image) =
        (Vec::new(), base + start + payloads.len() as u64 * CodeEntry::SIZE);
    for (index, payload) in payloads.iter().enumerate() {
        let (image, size) = match payload {
            Payload::Kept(entry) => (entry.image, entry.size),
            Payload::Merged(elf) => {
                let address = first_image + images.len() as u64;
                images.extend_from_slice(elf.bytes());
                images.resize(images.len().next_multiple_of(8), 0);
                (address, elf.bytes().len() as u64)
            }
        };
        let (next, previous) = (entry(Some(index + 1)), entry(index.checked_sub(1)));
        segment.extend(CodeEntry { next, previous, image, size }.encode());
    }
    segment.append(&mut images);
    entry(Some(0))
}
