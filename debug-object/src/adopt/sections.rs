//! Sorting an image's sections into memory, DWARF and unwind rules, and relocating the last two.

use std::borrow::Cow;
use std::ops::Range;

use object::elf::SectionHeader64;
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, SectionIndex};

use crate::image::{Image, Stored};
use crate::linked::{DwarfSection, Merger};
use crate::{Address, Error, Region};

/// What a debugger would follow to information that a debug object cannot hold.
const UNMERGEABLE: [&[u8]; 6] =
    [b".gnu_debuglink", b".gnu_debugaltlink", b".gnu_debugdata", b".debug_sup", b".stab", b".ctf"];

/// Where an input section went.
#[derive(Clone)]
enum Copied {
    No,
    Dwarf(DwarfSection, Range<usize>),
    EhFrame(usize),
}

/// All that is kept of an image's sections.
#[derive(Default)]
pub(super) struct Contents<'data> {
    pub(super) regions: Vec<Region>,
    pub(super) dwarf: Merger,
    pub(super) eh_frames: Vec<(Address, Cow<'data, [u8]>)>,
    /// By section index.
    copied: Vec<Copied>,
}

impl<'data> Contents<'data> {
    pub(super) fn read(image: &Image<'data>, budget: &mut u64) -> Result<Self, Error> {
        let mut contents =
            Self { copied: vec![Copied::No; image.sections.len()], ..Self::default() };
        for (index, section) in image.sections.enumerate().filter(|(_, it)| it.sh_size(LE) > 0) {
            let name = image.sections.section_name(LE, section).map_err(Error::elf)?;
            let mut bytes = || {
                let stored = section.data(LE, image.bytes)?;
                Stored::of(name, section.sh_flags(LE), stored)?.read(budget)
            };
            if let Some(kind) = DwarfSection::from_stored_name(name) {
                if !kind.is_index() {
                    let range = contents.dwarf.append(kind, &bytes()?);
                    contents.copied[index.0] = Copied::Dwarf(kind, range);
                }
            } else if name == b".eh_frame" {
                // It is no region: nobody looks for symbols there, and each region costs.
                contents.copied[index.0] = Copied::EhFrame(contents.eh_frames.len());
                contents.eh_frames.push((Address(section.sh_addr(LE)), bytes()?));
            } else if UNMERGEABLE.contains(&name) {
                let name = String::from_utf8_lossy(name);
                return Err(Error::InvalidElf(format!("its {name} section cannot be merged")));
            } else {
                contents.regions.extend(image.region(section).filter(|it| it.range.start.0 != 0));
            }
        }
        Ok(contents)
    }

    /// Applies the relocations of an unlinked image.
    ///
    /// An engine relocates its own copy of `.eh_frame`, and may give this one no address. Any will
    /// do that is near the code and not in it, so it is taken to lie at `code_end`.
    pub(super) fn relocate(
        &mut self,
        image: &Image<'data>,
        code_end: Address,
        budget: &mut u64,
    ) -> Result<(), Error> {
        let copied = &self.copied;
        let start_of = |index: SectionIndex, section: &SectionHeader64<LE>| match &copied[index.0] {
            Copied::Dwarf(_, range) => range.start as u64,
            _ => image.section_address(section),
        };
        for table in image.sections.iter() {
            let target = Image::target_of(table).and_then(|target| copied.get(target.0));
            let (name, address, data) = match target {
                None | Some(Copied::No) => continue,
                Some(Copied::Dwarf(kind, range)) => {
                    (kind.name(), 0, &mut self.dwarf.bytes_mut(*kind)[range.clone()])
                }
                Some(Copied::EhFrame(index)) => {
                    let (address, bytes) = &mut self.eh_frames[*index];
                    *address = code_end;
                    (".eh_frame", code_end.0, bytes.to_mut().as_mut_slice())
                }
            };
            let relocations = image.relocations(table, budget)?;
            if let Some(failed) = image.relocate(&relocations, data, address, start_of)? {
                return Err(Error::InvalidElf(format!(
                    "{name}+{:#x}: a relocation of type {} is unknown or out of range",
                    failed.r_offset, failed.r_type.0
                )));
            }
        }
        Ok(())
    }
}
