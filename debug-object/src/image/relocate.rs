//! Applying the relocations that an unlinked image has left in its debug sections.

use object::elf::{self, SectionHeader64};
use object::read::elf::{Crel, FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use super::error::{ImageError, spend};
use super::file::Image;
use crate::arch::{self, Formula};

/// One section's worth of relocations.
pub(crate) struct Relocations {
    entries: Vec<Crel>,
    /// Otherwise each addend is in the field itself.
    has_addends: bool,
}

impl Image<'_> {
    /// The section that `table` relocates, if it is a table of relocations.
    pub(crate) fn target_of(table: &SectionHeader64<LE>) -> Option<SectionIndex> {
        let is_table = [elf::SHT_RELA, elf::SHT_REL, elf::SHT_CREL].contains(&table.sh_type(LE));
        is_table.then(|| table.info_link(LE))
    }

    pub(crate) fn relocations(
        &self,
        table: &SectionHeader64<LE>,
        budget: &mut u64,
    ) -> Result<Relocations, ImageError> {
        let (entries, has_addends) = if let Some((entries, _)) = table.rela(LE, self.bytes)? {
            (entries.iter().map(|entry| Crel::from_rela(entry, LE, false)).collect(), true)
        } else if let Some((entries, _)) = table.rel(LE, self.bytes)? {
            (entries.iter().map(|entry| Crel::from_rel(entry, LE)).collect(), false)
        } else if let Some((entries, _)) = table.crel(LE, self.bytes)? {
            let (has_addends, mut all) = (entries.is_rela(), Vec::new());
            // Not `collect`, which would trust the count in the header.
            for entry in entries {
                all.push(entry?);
            }
            (all, has_addends)
        } else {
            (Vec::new(), true)
        };
        spend(budget, table.sh_size(LE))?;
        Ok(Relocations { entries, has_addends })
    }

    /// Applies `relocations` to `data`, which lies at `address`. `start_of` says where a section
    /// is, and zero stands for nowhere.
    ///
    /// Returns the first relocation that is of an unknown type or whose value does not fit.
    pub(crate) fn relocate(
        &self,
        relocations: &Relocations,
        data: &mut [u8],
        address: u64,
        start_of: impl Fn(SectionIndex, &SectionHeader64<LE>) -> u64,
    ) -> Result<Option<Crel>, ImageError> {
        let (howto, mut failed) = (arch::relocations(self.header.e_machine(LE)), None);
        for relocation in relocations.entries.iter().filter(|it| it.r_type.0 != 0) {
            let Some((formula, width)) = howto(relocation.r_type) else {
                failed.get_or_insert(*relocation);
                continue;
            };
            let field = data.get_mut(relocation.r_offset as usize..);
            let field = field.and_then(|rest| rest.get_mut(..width));
            let field = field.ok_or(ImageError::Truncated("a relocated debug section"))?;
            let mut addend = relocation.r_addend.to_le_bytes();
            if !relocations.has_addends {
                addend[..width].copy_from_slice(field);
            }

            let (mut start, mut offset) = (0, 0);
            if let Some(index) = relocation.symbol() {
                let symbol = self.symbols.symbol(index)?;
                start = self.home(index, symbol).map_or(0, |(index, it)| start_of(index, it));
                // A common symbol's value is its alignment.
                offset = if symbol.is_common(LE) { 0 } else { symbol.st_value(LE) };
            }
            let offset = offset.wrapping_add(u64::from_le_bytes(addend));
            let value = match formula {
                Formula::Absolute => start.wrapping_add(offset),
                Formula::InSection => offset,
                // What is nowhere is too far away, so the field points at itself.
                Formula::Relative if start == 0 => 0,
                Formula::Relative => {
                    let place = address.wrapping_add(relocation.r_offset);
                    start.wrapping_add(offset).wrapping_sub(place)
                }
            };
            let fits = match formula {
                Formula::Relative => i32::try_from(value as i64).is_ok(),
                _ => u32::try_from(value).is_ok(),
            };
            if width == 4 && !fits {
                failed.get_or_insert(*relocation);
            }
            field.copy_from_slice(&value.to_le_bytes()[..width]);
        }
        Ok(failed)
    }
}
