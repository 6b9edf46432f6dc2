//! Where AArch64's instructions keep their immediates.

use crate::relocation::{Bits, Field, Range};

/// An instruction with the value's bits `from..from + count` at bit `to`.
macro_rules! immediate {
    ($from:expr, $count:expr, $to:expr, $range:expr, $align:expr) => {
        Field {
            size: 4,
            bits: &[Bits { from: $from, count: $count, to: $to }],
            range: $range,
            align: $align,
            adjust: None,
        }
    };
}

/// `b` and `bl`.
pub(super) const BRANCH: &Field = &immediate!(2, 26, 0, Range::Signed(28), 4);
/// `b.cond`, `cbz` and the load of a literal.
pub(super) const NEARBY: &Field = &immediate!(2, 19, 5, Range::Signed(21), 4);
/// `tbz`.
pub(super) const TEST: &Field = &immediate!(2, 14, 5, Range::Signed(16), 4);

pub(super) const ADR: &Field = &Field {
    size: 4,
    bits: &[Bits { from: 0, count: 2, to: 29 }, Bits { from: 2, count: 19, to: 5 }],
    range: Range::Signed(21),
    align: 1,
    adjust: None,
};
pub(super) const ADRP: &Field = &Field {
    bits: &[Bits { from: 12, count: 2, to: 29 }, Bits { from: 14, count: 19, to: 5 }],
    range: Range::Signed(33),
    ..*ADR
};
pub(super) const ADRP_UNCHECKED: &Field = &Field { range: Range::Unchecked, ..*ADRP };

/// `add`, with its immediate shifted left by 12.
pub(super) const HIGH_12: &Field = &immediate!(12, 12, 10, Range::Unsigned(24), 1);
/// A 64-bit load, with all that its offset can hold.
pub(super) const LOAD_15: &Field = &immediate!(3, 12, 10, Range::Unsigned(15), 8);

/// One field for each index, which the given expression makes.
macro_rules! each {
    ($name:ident in $($index:literal)* => $field:expr) => {
        &[$({ const $name: u8 = $index; $field }),*]
    };
}

/// The low 12 bits, in a load or store of `1 << index` bytes. The first serves `add` too.
pub(super) const LOW_12: &[Field] =
    each!(N in 0 1 2 3 4 => immediate!(N, 12 - N, 10, Range::Unchecked, 1 << N));
/// As [`LOW_12`], where there may be no higher bits.
pub(super) const ONLY_12: &[Field] =
    each!(N in 0 1 2 3 4 => immediate!(N, 12 - N, 10, Range::Unsigned(12), 1 << N));

/// The value's `index`th 16 bits, in a `movz` or a `movk`.
pub(super) const MOVE: &[Field] =
    each!(N in 0 1 2 3 => immediate!(16 * N, 16, 5, Range::Unchecked, 1));
/// As [`MOVE`], where there may be no higher bits.
pub(super) const MOVE_UNSIGNED: &[Field] =
    each!(N in 0 1 2 => immediate!(16 * N, 16, 5, Range::Unsigned(16 * N + 16), 1));
/// As [`MOVE`], where the higher bits are all the sign.
pub(super) const MOVE_SIGNED: &[Field] = each!(N in 0 1 2 3 => Field {
    adjust: Some(extend_sign),
    ..immediate!(16 * N, 16, 5, if N == 3 { Range::Unchecked } else { Range::Signed(16 * N + 17) }, 1)
});

/// Makes the instruction a `movn` of the inverted bits for a negative value, and else a `movz`.
fn extend_sign(instruction: u64, value: u64) -> u64 {
    const IS_MOVK: u64 = 1 << 29;
    const IS_MOVZ: u64 = 1 << 30;
    match instruction & IS_MOVK {
        0 if (value as i64) < 0 => (instruction & !IS_MOVZ) ^ (0xffff << 5),
        _ => instruction | IS_MOVZ,
    }
}
