//! Relocations in terms that no CPU owns: a formula, and a field for its result.
//!
//! In the formulas S is the symbol, A the addend, P the field's own address, GOT the start of the
//! link's global offset table, and E the address of the symbol's entry in it.

use jitscope_rpc_schema::TlsAccess;
use object::LittleEndian as LE;

use super::arch;
use super::object::{Object, SectionId, Symbol};
use super::section::Relocation;
use crate::error::{Error, Misfit, Problem};
use crate::names::printable;

#[derive(Clone, Copy)]
pub(super) struct Howto {
    pub(super) formula: Formula,
    pub(super) field: Field,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Formula {
    /// A marker for linkers that rewrite the code around it.
    Nothing,
    /// S + A
    Absolute,
    /// S + A - P
    Relative,
    /// S + A - P, through a stub if S is out of reach.
    Call,
    /// S + A - GOT
    FromGot,
    /// GOT + A - P
    ToGot,
    /// E + A - GOT
    EntryFromGot,
    /// E + A - P
    ToEntry { relaxable: bool },
    /// The size of S, + A
    Size,
    /// E + A - P, where the entry says how to reach a thread-local S.
    ToTlsEntry(TlsAccess),
    /// The same for the start of the link's thread-local block.
    ToTlsBlockEntry,
    /// S + A, counted from the start of that block.
    FromTlsBlock,
    /// S + A, counted from the thread pointer.
    FromThreadPointer,
}

impl Formula {
    pub(super) fn is_thread_local(self) -> bool {
        use Formula::{FromThreadPointer, FromTlsBlock, ToTlsBlockEntry, ToTlsEntry};
        matches!(self, ToTlsEntry(_) | ToTlsBlockEntry | FromTlsBlock | FromThreadPointer)
    }
}

/// How many bytes a result takes, and how the CPU extends them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Signed(u8),
    Unsigned(u8),
    /// Either way.
    Any(u8),
}

impl Field {
    pub(super) fn size(self) -> usize {
        let (Self::Signed(size) | Self::Unsigned(size) | Self::Any(size)) = self;
        size.into()
    }

    pub(super) fn holds(self, value: u64) -> bool {
        let spare = 64 - 8 * self.size().max(1);
        let unsigned = value << spare >> spare == value;
        let signed = (value as i64) << spare >> spare == value as i64;
        match self {
            Self::Signed(_) => signed,
            Self::Unsigned(_) => unsigned,
            Self::Any(_) => signed || unsigned,
        }
    }

    /// Writes the low bytes of `value` at the start of `bytes`.
    pub(super) fn write(self, bytes: &mut [u8], value: u64) {
        match self.size() {
            // The usual sizes get a copy of known length.
            4 => bytes[..4].copy_from_slice(&(value as u32).to_le_bytes()),
            8 => bytes[..8].copy_from_slice(&value.to_le_bytes()),
            size => bytes[..size].copy_from_slice(&value.to_le_bytes()[..size]),
        }
    }
}

/// A relocation that is known, lies within its bytes, and names a symbol.
pub(super) struct Fixup<'o, 'a> {
    pub(super) howto: Howto,
    /// From the start of the bytes that it was checked against.
    pub(super) offset: usize,
    pub(super) symbol: &'o Symbol<'a>,
    pub(super) addend: i64,
}

impl<'o, 'a> Fixup<'o, 'a> {
    /// `relocation` must lie in the `length` bytes from `start` on in its section.
    pub(super) fn decode(
        object: &'o Object<'a>,
        relocation: &Relocation,
        start: u64,
        length: usize,
    ) -> Result<Self, Misfit> {
        let howto = arch::howto(relocation.r_type(LE, false)).ok_or(Misfit::Unknown)?;
        let offset = relocation.r_offset.get(LE).wrapping_sub(start) as usize;
        let inside = length.checked_sub(offset).is_some_and(|room| room >= howto.field.size());
        match object.symbols.get(relocation.r_sym(LE, false) as usize) {
            Some(symbol) if inside => {
                Ok(Self { howto, offset, symbol, addend: relocation.r_addend.get(LE) })
            }
            _ => Err(Misfit::Damaged),
        }
    }
}

impl Misfit {
    /// Says where the relocation is, and what it is.
    pub(super) fn at(
        self,
        object: &Object<'_>,
        section: SectionId,
        relocation: &Relocation,
    ) -> Error {
        let problem = Problem::Relocation {
            file: object.file.to_string(),
            section: printable(object.section(section).name),
            offset: relocation.r_offset.get(LE),
            relocation: arch::relocation_name(relocation.r_type(LE, false)),
            fault: self,
        };
        problem.into()
    }
}

#[cfg(test)]
mod tests {
    use super::Field::{Any, Signed, Unsigned};

    #[test]
    fn fields_hold_exactly_their_range() {
        for (field, lowest, highest) in [
            (Signed(4), i32::MIN.into(), i32::MAX.into()),
            (Unsigned(4), 0, u32::MAX.into()),
            (Any(1), -128i64, 255i64),
        ] {
            let held = [lowest - 1, lowest, highest, highest + 1].map(|it| field.holds(it as u64));
            assert_eq!(held, [false, true, true, false]);
        }
        assert!(Any(8).holds(u64::MAX) && Any(8).holds(1 << 63));
    }
}
