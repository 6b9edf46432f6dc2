//! One relocation of an object, decoded and checked.

use object::{LittleEndian as LE, elf};

use super::object::Object;
use super::section::Relocation;
use super::symbol::{SectionId, Symbol};
use crate::error::{FixupError, LinkError};
use crate::names::{demangled, printable};
use crate::relocation::{Howto, Unfit};

/// A relocation that is known, lies within its bytes, and names a symbol.
pub(crate) struct Fixup<'o, 'a> {
    pub(crate) howto: Howto,
    /// From the start of the bytes that it was checked against.
    pub(crate) offset: usize,
    pub(crate) symbol: &'o Symbol<'a>,
    pub(crate) addend: i64,
}

impl<'o, 'a> Fixup<'o, 'a> {
    /// `relocation` must lie in the `length` bytes from `start` on in its section.
    pub(crate) fn decode(
        object: &'o Object<'a>,
        relocation: &Relocation,
        start: u64,
        length: usize,
    ) -> Result<Self, FixupError> {
        let howto = object.cpu.howto(relocation.r_type(LE, false)).ok_or(FixupError::Unknown)?;
        let offset = relocation.r_offset.get(LE).wrapping_sub(start) as usize;
        let inside = length.checked_sub(offset).is_some_and(|left| left >= howto.field.size.into());
        match object.symbols.get(relocation.r_sym(LE, false) as usize) {
            Some(symbol) if inside => {
                Ok(Self { howto, offset, symbol, addend: relocation.r_addend.get(LE) })
            }
            _ => Err(FixupError::Damaged),
        }
    }

    /// The error for a `value` that the field did not take.
    pub(crate) fn refuse(&self, unfit: Unfit, value: u64) -> FixupError {
        let symbol = demangled(self.symbol.name);
        match unfit {
            Unfit::Overflow { bits } => FixupError::Overflow { symbol, value, bits },
            Unfit::Misaligned { align } => FixupError::Misaligned { symbol, value, align },
        }
    }
}

impl FixupError {
    /// Says where the relocation is, and what it is.
    pub(crate) fn at(
        self,
        object: &Object<'_>,
        section: SectionId,
        relocation: &Relocation,
    ) -> Box<LinkError> {
        let kind = relocation.r_type(LE, false);
        let name = elf::machine_names(elf::Machine(object.cpu.machine().to_elf())).r.name(kind);
        Box::new(LinkError::Relocation {
            file: object.file.to_string(),
            section: printable(object.section(section).name),
            offset: relocation.r_offset.get(LE),
            relocation: name.map_or_else(|| format!("relocation type {}", kind.0), Into::into),
            why: self,
        })
    }
}
