//! `.nv_debug_info_reg_sass`: where ptxas put each of PTX's virtual registers, which DWARF names.
//!
//! The format is not published; this is what `cuobjdump -elf` shows of it. Each function has its
//! name and a count, then that many of `{word, register's name, place, first offset, last offset}`.

use crate::cuda_core::state::Bank;
use crate::fields::Fields;
use crate::read_error::ReadError;

/// A register of the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Physical(pub(crate) Bank, pub(crate) u32);

/// Where 32 bits of a virtual register are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Register(Physical),
    UpperHalf(Physical),
    /// Spilled to this address in local memory.
    Local(u32),
    /// Spilled to local memory, at a register plus an offset.
    Stack(Physical, i16),
}

impl Slot {
    /// The top byte is a `CUDBGRegClass`. Unwind rules number registers in the same way.
    pub(super) fn decode(place: u64) -> Option<Self> {
        let number = place as u32 & 0xff_ffff;
        let half = |bank| match number % 2 {
            0 => Self::Register(Physical(bank, number / 2)),
            _ => Self::UpperHalf(Physical(bank, number / 2)),
        };
        Some(match place >> 24 {
            2 => Self::Register(Physical(Bank::Predicate, number)),
            4 => half(Bank::General),
            5 => Self::Register(Physical(Bank::General, number)),
            6 => Self::Local(number),
            7 => Self::Stack(Physical(Bank::General, number >> 16), number as i16),
            9 => Self::Register(Physical(Bank::UniformPredicate, number)),
            10 => half(Bank::Uniform),
            11 => Self::Register(Physical(Bank::Uniform, number)),
            _ => return None,
        })
    }
}

/// The words of `register` that are live at `offset` in `function`. A word may be in several places.
pub(super) fn slots(
    map: &[u8],
    function: &[u8],
    register: &[u8],
    offset: u64,
) -> Result<Vec<(u32, Slot)>, ReadError> {
    let mut fields = Fields::new("the map of registers", map);
    loop {
        let (is_wanted, mut slots) = (fields.c_string()? == function, Vec::new());
        for _ in 0..fields.u32()? {
            let (word, name, place) = (fields.u32()?, fields.c_string()?, fields.u32()?);
            let live = u64::from(fields.u32()?)..=fields.u32()?.into();
            if is_wanted && name == register && live.contains(&offset) {
                slots.extend(Slot::decode(place.into()).map(|slot| (word, slot)));
            }
        }
        if is_wanted {
            return Ok(slots);
        }
    }
}
