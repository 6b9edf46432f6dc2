//! A Mach-O object file, and where its sections went.
//!
//! Unlike ELF's, its sections have addresses from the start, in a small space of the file's own.
//! Symbols and pointers hold such addresses, and a relocation often says only which section's move
//! to add.

use std::borrow::Cow;
use std::ops::Range;

use object::read::macho::{MachOFile64, MachOSection64};
use object::{LittleEndian as LE, RelocationKind, RelocationTarget, SectionIndex, macho};
use object::{Object, ObjectSection, ObjectSymbol};

use super::addresses::Addresses;
use crate::{Address, Error, Machine};

pub(super) type Section<'data, 'file> = MachOSection64<'data, 'file, LE>;

pub(super) struct File<'a> {
    pub(super) object: MachOFile64<'a, LE>,
    pub(super) machine: Machine,
    addresses: Addresses<'a>,
}

/// Which addresses a relocated section is to hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Own,
    Loaded,
}

/// Mach-O numbers the section of a symbol in one byte.
const MAX_SECTIONS: usize = 255;

impl<'a> File<'a> {
    pub(super) fn parse(bytes: &'a [u8], addresses: &'a [Address]) -> Result<Self, Error> {
        if !bytes.starts_with(&[0xcf, 0xfa, 0xed, 0xfe]) {
            return Err(Error::object_file("it is neither ELF nor 64-bit little-endian Mach-O"));
        }
        let object = MachOFile64::<LE>::parse(bytes).map_err(Error::object_file)?;
        let header = object.macho_header();
        if header.filetype.get(LE) != macho::MH_OBJECT {
            return Err(Error::object_file("it is linked already"));
        }
        let is_its = |machine: &Machine| machine.cpu().macho_cpu == header.cputype.get(LE);
        let machine = Machine::ALL.iter().copied().find(is_its);
        let machine =
            machine.ok_or_else(|| Error::object_file("it is for an unknown processor"))?;
        let count = object.sections().count();
        if count > MAX_SECTIONS {
            return Err(Error::object_file("it has more sections than Mach-O allows"));
        }
        Ok(Self { object, machine, addresses: Addresses::new(addresses, count)? })
    }

    pub(super) fn section(&self, name: &str) -> Option<Section<'a, '_>> {
        self.object.sections().find(|section| section.name_bytes() == Ok(name.as_bytes()))
    }

    /// Where a section was loaded, if it was.
    pub(super) fn start(&self, index: SectionIndex) -> Option<Address> {
        self.addresses.of(index.0.checked_sub(1)?)
    }

    /// Where some bytes of the file's own space were loaded, if they were.
    pub(super) fn loaded(&self, own: Range<u64>) -> Option<Range<Address>> {
        self.object.sections().find_map(|section| {
            let (offset, size) =
                (own.start.checked_sub(section.address())?, own.end.checked_sub(own.start)?);
            let start = self.start(section.index())?.0.checked_add(offset)?;
            let is_inside = size > 0 && offset.checked_add(size)? <= section.size();
            is_inside.then_some(Address(start)..Address(start.checked_add(size)?))
        })
    }

    /// What to add to an address in a section. One that is not loaded moves to zero, as in ELF.
    fn slide(&self, index: SectionIndex, space: Space) -> object::Result<u64> {
        let own = self.object.section_by_index(index)?.address();
        let loaded = self.start(index).unwrap_or_default();
        Ok(if space == Space::Own { 0 } else { loaded.0.wrapping_sub(own) })
    }

    fn value(&self, target: RelocationTarget, space: Space) -> object::Result<u64> {
        match target {
            RelocationTarget::Section(index) => self.slide(index, space),
            RelocationTarget::Symbol(index) => {
                let symbol = self.object.symbol_by_index(index)?;
                let Some(section) = symbol.section_index() else { return Ok(0) };
                Ok(symbol.address().wrapping_add(self.slide(section, space)?))
            }
            _ => Ok(0),
        }
    }

    /// A section's bytes with its pointers filled in.
    pub(super) fn relocated(
        &self,
        section: &Section<'a, '_>,
        space: Space,
    ) -> Result<Cow<'a, [u8]>, Error> {
        let mut bytes = Cow::Borrowed(section.data().map_err(Error::object_file)?);
        section.macho_relocations().map_err(Error::object_file)?;
        for (offset, relocation) in section.relocations() {
            let width = usize::from(relocation.size() / 8);
            let field =
                bytes.to_mut().get_mut(offset as usize..).and_then(|it| it.get_mut(..width));
            let field = match (relocation.kind(), field) {
                (RelocationKind::Absolute, Some(field)) => field,
                // A personality routine, which is of no use to a debugger.
                (RelocationKind::GotRelative, _) if space == Space::Own => continue,
                _ => {
                    let name = String::from_utf8_lossy(section.name_bytes().unwrap_or_default());
                    let problem =
                        format_args!("{name}+{offset:#x}: a relocation is unknown or outside it");
                    return Err(Error::object_file(problem));
                }
            };
            let value = |target| self.value(target, space).map_err(Error::object_file);
            let less =
                relocation.subtractor().map_or(Ok(0), |it| value(RelocationTarget::Symbol(it)))?;
            let mut stored = [0; 8];
            stored[..width].copy_from_slice(field);
            let sum = u64::from_le_bytes(stored).wrapping_add(value(relocation.target())?);
            field.copy_from_slice(&sum.wrapping_sub(less).to_le_bytes()[..width]);
        }
        Ok(bytes)
    }
}
