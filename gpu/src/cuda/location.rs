//! One frame's registers, and the variables that they lead to.

use std::collections::HashMap;

use gimli::{AttributeValue, constants as dw};
use jitscope_debug_object::Address;

use super::cubin::{Base, Cubin, Die, Physical, Place, Saved, Slot, Sum, Virtual, pieces};
use super::thread_state::{Bank, Space, ThreadState};

/// How much of a variable is read. More would not be shown.
const MAX_SIZE: u64 = 16 << 10;

/// Why a variable has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub(crate) enum Missing {
    #[serde(rename = "optimized out")]
    OptimizedOut,
    #[serde(rename = "not in the core")]
    NotDumped,
    #[serde(rename = "unknown location")]
    Unreadable,
}

/// A byte is `None` if it is missing.
type Bytes = Vec<Option<u8>>;

/// `RZ`, which reads as zero and is stored nowhere.
const ZERO: Physical = Physical(Bank::General, 255);

/// Where 32 bits of a frame are kept at present.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// Nowhere: they follow from the unwind rules.
    Computed(u32),
    Register(Physical),
    Local(u32),
}

/// A call on a thread's stack.
pub(super) struct Activation<'a> {
    thread: &'a dyn ThreadState,
    /// The registers that its callees have changed. `None` if those cannot be unwound.
    changed: Option<HashMap<Physical, Option<Home>>>,
}

impl<'a> Activation<'a> {
    pub(super) fn innermost(thread: &'a dyn ThreadState) -> Self {
        Self { thread, changed: Some([(ZERO, Some(Home::Computed(0)))].into()) }
    }

    /// `code` is where this activation is, if any cubin has that address.
    pub(super) fn caller(&self, code: Option<&Cubin>, address: Address) -> Self {
        let unwind = || {
            let rules = code?.rules(address)?;
            let frame = self.register(rules.base?)?.wrapping_add(rules.offset as u32);
            let mut changed = self.changed.clone()?;
            changed.extend(rules.saved.iter().map(|(&register, &saved)| match saved {
                Saved::Lost => (register, None),
                Saved::At(offset) => {
                    (register, Some(Home::Local(frame.wrapping_add(offset as u32))))
                }
                Saved::In(other) => (register, self.home(other)),
            }));
            changed.insert(rules.base?, Some(Home::Computed(frame)));
            Some(changed)
        };
        Self { changed: unwind(), ..*self }
    }

    fn home(&self, register: Physical) -> Option<Home> {
        self.changed.as_ref()?.get(&register).copied().unwrap_or(Some(Home::Register(register)))
    }

    fn register(&self, register: Physical) -> Option<u32> {
        self.word(self.home(register)?)
    }

    pub(super) fn word(&self, home: Home) -> Option<u32> {
        match home {
            Home::Computed(value) => Some(value),
            Home::Register(Physical(bank, number)) => self.thread.register(bank, number),
            Home::Local(address) => {
                let mut bytes = [0; 4];
                let length = self.thread.read(Space::Local, address.into(), &mut bytes);
                (length == bytes.len()).then(|| u32::from_le_bytes(bytes))
            }
        }
    }

    /// Every copy of one word of a virtual register, with the bit at which it starts there.
    pub(super) fn copies(
        &self,
        code: &Cubin,
        address: Address,
        register: Virtual,
        word: u32,
    ) -> impl Iterator<Item = (Home, u32)> {
        let live = code.live_ranges(address, register).iter();
        live.filter(move |it| it.word == word && it.code.contains(&address)).filter_map(|it| {
            Some(match it.slot {
                Slot::Register(register) => (self.home(register)?, 0),
                Slot::UpperHalf(register) => (self.home(register)?, 16),
                Slot::Local(address) => (Home::Local(address), 0),
                Slot::Stack(base, offset) => {
                    (Home::Local(self.register(base)?.wrapping_add_signed(offset.into())), 0)
                }
            })
        })
    }

    pub(super) fn virtual_register(
        &self,
        code: &Cubin,
        address: Address,
        register: Virtual,
    ) -> Bytes {
        let word = |index| {
            let mut copies = self.copies(code, address, register, index);
            copies.find_map(|(home, shift)| Some(self.word(home)? >> shift))
        };
        (0..4)
            .flat_map(|index| word(index).map_or([None; 4], |it| it.to_le_bytes().map(Some)))
            .collect()
    }

    pub(super) fn base(&self, code: &Cubin, address: Address, base: Base) -> Result<u64, Missing> {
        let Base::Register(register) = base else {
            let rules = code.rules(address).ok_or(Missing::Unreadable)?;
            let base = rules.base.and_then(|it| self.register(it)).ok_or(Missing::NotDumped)?;
            return Ok(u64::from(base).wrapping_add_signed(rules.offset));
        };
        let value = self.virtual_register(code, address, register);
        value[0].ok_or(Missing::OptimizedOut)?;
        Ok(u64::from_le_bytes(std::array::from_fn(|index| value[index].unwrap_or(0))))
    }

    fn add_up(&self, code: &Cubin, address: Address, sum: &Sum) -> Result<u64, Missing> {
        let total = |bases: &[Base]| {
            bases
                .iter()
                .try_fold(0_u64, |all, &it| Ok(all.wrapping_add(self.base(code, address, it)?)))
        };
        Ok(sum.constant.wrapping_add(total(&sum.added)?).wrapping_sub(total(&sum.subtracted)?))
    }

    /// The `size` bytes of `variable` when the code is at `address`.
    pub(super) fn read(
        &self,
        code: &Cubin,
        address: Address,
        variable: &Die,
        size: u64,
    ) -> Result<Bytes, Missing> {
        let mut locations = variable.locations().into_iter();
        let here =
            locations.find(|(range, _)| range.as_ref().is_none_or(|it| it.contains(&address.0)));
        let Some((_, expression)) = here else {
            return constant(variable).ok_or(Missing::OptimizedOut);
        };
        let (mut bytes, mut missing, size) =
            (Bytes::new(), Missing::OptimizedOut, size.min(MAX_SIZE));
        for piece in pieces(variable, expression).ok_or(Missing::Unreadable)? {
            let end =
                (bytes.len() as u64).saturating_add(piece.size.unwrap_or(size)).min(size) as usize;
            match &piece.place {
                Place::Nowhere => {}
                Place::Register(it) => bytes.extend(self.virtual_register(code, address, *it)),
                Place::Value(sum) => {
                    bytes.extend(self.add_up(code, address, sum)?.to_le_bytes().map(Some))
                }
                Place::Memory(space, sum) => {
                    let (at, mut buffer) =
                        (self.add_up(code, address, sum)?, vec![0; end - bytes.len()]);
                    if self.thread.read(*space, at, &mut buffer) == buffer.len() {
                        bytes.extend(buffer.into_iter().map(Some));
                    } else {
                        missing = Missing::NotDumped;
                    }
                }
            }
            bytes.resize(end, None);
        }
        (bytes.iter().any(Option::is_some) || size == 0).then_some(bytes).ok_or(missing)
    }
}

fn constant(variable: &Die) -> Option<Bytes> {
    Some(match variable.attribute(dw::DW_AT_const_value)? {
        AttributeValue::Block(bytes) => bytes.slice().iter().copied().map(Some).collect(),
        _ => variable.number(dw::DW_AT_const_value)?.to_le_bytes().map(Some).into(),
    })
}
