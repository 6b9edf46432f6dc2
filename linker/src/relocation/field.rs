//! Where a relocation's result goes, and the one routine that puts it there.
//!
//! A field is some runs of bits in a little-endian word. In data the one run is the whole word.
//! A CPU with instructions of fixed size shifts the value, and scatters it around the opcode.

pub struct Field {
    /// Of the word, in bytes.
    pub size: u8,
    pub bits: &'static [Bits],
    pub range: Range,
    /// What the value must be a multiple of, since its lowest bits are not stored.
    pub align: u8,
    /// For an instruction whose opcode depends on the value: makes the final word from the one with
    /// the bits in place.
    pub adjust: Option<fn(word: u64, value: u64) -> u64>,
}

/// `count` bits of the value from bit `from` on, which go to the word's from bit `to` on.
#[derive(Clone, Copy)]
pub struct Bits {
    pub from: u8,
    pub count: u8,
    pub to: u8,
}

/// How many bits the whole value may have, and how the CPU extends them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Range {
    Signed(u8),
    Unsigned(u8),
    Either(u8),
    /// All 64 bits are stored, or another relocation has the rest.
    Unchecked,
}

/// Why a field does not take a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    Overflow { bits: u8 },
    Misaligned { align: u8 },
}

/// A field that is all of its word.
macro_rules! whole {
    ($size:literal, $range:expr) => {
        &Field {
            size: $size,
            bits: &[Bits { from: 0, count: 8 * $size, to: 0 }],
            range: $range,
            align: 1,
            adjust: None,
        }
    };
}

impl Field {
    pub const NONE: &Self =
        &Self { size: 0, bits: &[], range: Range::Unchecked, align: 1, adjust: None };
    pub const SIGNED_8: &Self = whole!(1, Range::Signed(8));
    pub const EITHER_8: &Self = whole!(1, Range::Either(8));
    pub const SIGNED_16: &Self = whole!(2, Range::Signed(16));
    pub const EITHER_16: &Self = whole!(2, Range::Either(16));
    pub const SIGNED_32: &Self = whole!(4, Range::Signed(32));
    pub const UNSIGNED_32: &Self = whole!(4, Range::Unsigned(32));
    pub const EITHER_32: &Self = whole!(4, Range::Either(32));
    pub const WORD_64: &Self = whole!(8, Range::Unchecked);

    #[inline]
    pub fn check(&self, value: u64) -> Result<(), Unfit> {
        let unsigned = |bits: u8| value >> bits == 0;
        let signed = |bits: u8| matches!(value as i64 >> (bits - 1), 0 | -1);
        match self.range {
            Range::Signed(bits) if !signed(bits) => Err(Unfit::Overflow { bits }),
            Range::Unsigned(bits) if !unsigned(bits) => Err(Unfit::Overflow { bits }),
            Range::Either(bits) if !signed(bits) && !unsigned(bits) => {
                Err(Unfit::Overflow { bits })
            }
            _ if value & (u64::from(self.align) - 1) != 0 => {
                Err(Unfit::Misaligned { align: self.align })
            }
            _ => Ok(()),
        }
    }

    /// Stores `value` in the word at the start of `bytes`, if it fits.
    #[inline]
    pub fn apply(&self, bytes: &mut [u8], value: u64) -> Result<(), Unfit> {
        self.check(value).map(|()| self.write(bytes, value))
    }

    /// Stores as much of `value` as there is room for.
    #[inline]
    pub fn write(&self, bytes: &mut [u8], value: u64) {
        let insert = |word: &mut [u8]| {
            let mut wide = [0; 8];
            wide[..word.len()].copy_from_slice(word);
            let merged = self.bits.iter().fold(u64::from_le_bytes(wide), |word, run| {
                let mask = u64::MAX >> (64 - run.count) << run.to;
                word & !mask | value >> run.from << run.to & mask
            });
            let merged = self.adjust.map_or(merged, |adjust| adjust(merged, value));
            word.copy_from_slice(&merged.to_le_bytes()[..word.len()]);
        };
        match self.size {
            // The usual sizes get copies of known length.
            4 => insert(&mut bytes[..4]),
            8 => insert(&mut bytes[..8]),
            size => insert(&mut bytes[..size.into()]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_hold_exactly_their_range() {
        for (field, lowest, highest) in [
            (Field::SIGNED_32, i32::MIN.into(), i32::MAX.into()),
            (Field::UNSIGNED_32, 0, u32::MAX.into()),
            (Field::EITHER_8, -128i64, 255i64),
        ] {
            let values = [lowest - 1, lowest, highest, highest + 1];
            assert_eq!(values.map(|it| field.check(it as u64).is_ok()), [false, true, true, false]);
        }
        assert!([u64::MAX, 1 << 63].iter().all(|&it| Field::WORD_64.check(it).is_ok()));
    }
}
