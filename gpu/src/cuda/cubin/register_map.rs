//! `.nv_debug_info_reg_sass`: where ptxas put each of PTX's virtual registers, which DWARF names.
//!
//! The format is not published; this is what `cuobjdump -elf` shows of it. Each function has its
//! name and a count, then that many of `{word, register's name, place, first offset, last offset}`.

use std::collections::HashMap;
use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;

use crate::code_object::Function;
use crate::cuda::thread_state::Bank;
use crate::input::ReadError;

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

/// A register of PTX, by its DWARF number, which spells its name. It may be 128 bits wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Virtual(pub(super) u64);

/// Where one word of a virtual register is during some code. It may be in several places.
pub(crate) struct LiveRange {
    pub(crate) word: u32,
    pub(crate) slot: Slot,
    pub(crate) code: Range<Address>,
}

/// By the function's start.
#[derive(Default)]
pub(super) struct RegisterMap(HashMap<(Address, Virtual), Vec<LiveRange>>);

impl RegisterMap {
    /// Damage ends the reading, and what came before it is kept.
    pub(super) fn read(section: &[u8], functions: &[Function]) -> Self {
        let starts = functions.iter().filter_map(|it| Some((it.symbol.as_bytes(), it.address?)));
        let (starts, mut map): (HashMap<_, _>, _) = (starts.collect(), Self::default());
        let mut fields = Cursor::new("the map of registers", section);
        while let Ok(name) = fields.c_string()
            && map.read_function(starts.get(name).copied(), &mut fields).is_ok()
        {}
        map
    }

    fn read_function(
        &mut self,
        start: Option<Address>,
        fields: &mut Cursor,
    ) -> Result<(), ReadError> {
        for _ in 0..fields.u32()? {
            let (word, name, place) = (fields.u32()?, fields.c_string()?, fields.u32()?);
            let (first, last) = (u64::from(fields.u32()?), u64::from(fields.u32()?));
            if let (Some(start), Some(slot), ..=8) = (start, Slot::decode(place.into()), name.len())
            {
                let register = Virtual(name.iter().fold(0, |all, &it| all << 8 | u64::from(it)));
                let live_range = LiveRange { word, slot, code: start + first..start + last + 1 };
                self.0.entry((start, register)).or_default().push(live_range);
            }
        }
        Ok(())
    }

    pub(super) fn live_ranges(&self, function: Address, register: Virtual) -> &[LiveRange] {
        self.0.get(&(function, register)).map_or(&[], Vec::as_slice)
    }
}
