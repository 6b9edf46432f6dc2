//! Finishing an image, so that a reader of plain linked ELF files can take it.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{self, SectionHeader64};
use object::pod::{Pod, bytes_of_slice};
use object::read::elf::{FileHeader, SectionHeader};

use super::error::ImageError;
use super::file::Image;
use super::stored::Stored;

impl Image<'_> {
    /// A copy with its debug sections decompressed and relocated, and an address for every section
    /// and symbol. Nothing moves: decompressed sections are appended, and the rest is patched in
    /// place. Relocations of unknown types are passed over, since lines and names need none.
    ///
    /// # Errors
    /// If the image is damaged, or decompressing it exceeds `budget`.
    pub fn to_linked(&self, budget: &mut u64) -> Result<Vec<u8>, ImageError> {
        let mut copy = self.bytes.to_vec();
        let mut sections = self.sections.iter().as_slice().to_vec();
        for section in &mut sections {
            self.inflate(section, &mut copy, budget)?;
            section.sh_addr.set(LE, self.section_address(section));
        }
        if self.is_unlinked() {
            for (index, table) in self.sections.enumerate() {
                let Some(target) = Self::target_of(table) else { continue };
                let target = sections.get(target.0);
                if let Some(target) = target.filter(|it| !it.sh_flags(LE).contains(elf::SHF_ALLOC))
                {
                    let (relocations, data) =
                        (self.relocations(table, budget)?, data_mut(target, &mut copy)?);
                    self.relocate(&relocations, data, 0, |_, it| self.section_address(it))?;
                }
                sections[index.0].sh_type.set(LE, elf::SHT_NULL);
            }
            let mut symbols = self.symbols.symbols().to_vec();
            for (symbol, (index, original)) in symbols.iter_mut().zip(self.symbols.enumerate()) {
                symbol.st_value.set(LE, self.symbol_address(index, original));
            }
            if let Ok(table) = self.sections.section(self.symbols.section()) {
                overwrite(&mut copy, table.sh_offset(LE), &symbols);
            }
            let mut header = *self.header;
            header.e_type.set(LE, elf::ET_DYN);
            overwrite(&mut copy, 0, &[header]);
        }
        overwrite(&mut copy, self.header.e_shoff(LE), &sections);
        Ok(copy)
    }

    fn inflate(
        &self,
        section: &mut SectionHeader64<LE>,
        copy: &mut Vec<u8>,
        budget: &mut u64,
    ) -> Result<(), ImageError> {
        let flags = section.sh_flags(LE);
        if flags.contains(elf::SHF_COMPRESSED)
            && let Cow::Owned(plain) =
                Stored::of(b"", flags, section.data(LE, self.bytes)?)?.read(budget)?
        {
            section.sh_offset.set(LE, copy.len() as u64);
            section.sh_size.set(LE, plain.len() as u64);
            section.sh_flags.set(LE, elf::SectionFlags(flags.0 & !elf::SHF_COMPRESSED.0));
            copy.extend(plain);
        }
        Ok(())
    }
}

/// Puts a table back where it was read from.
pub fn overwrite<T: Pod>(file: &mut [u8], offset: u64, table: &[T]) {
    let place = file.get_mut(offset as usize..).unwrap_or_default();
    place.iter_mut().zip(bytes_of_slice(table)).for_each(|(old, new)| *old = *new);
}

fn data_mut<'a>(
    section: &SectionHeader64<LE>,
    file: &'a mut [u8],
) -> Result<&'a mut [u8], ImageError> {
    let rest = file.get_mut(section.sh_offset(LE) as usize..);
    let data = rest.and_then(|rest| rest.get_mut(..section.sh_size(LE) as usize));
    data.ok_or(ImageError::Truncated("a debug section"))
}
