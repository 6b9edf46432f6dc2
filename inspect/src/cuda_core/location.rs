//! One frame's registers, and the variables that they lead to.

use std::collections::HashMap;

use gimli::{AttributeValue, DwOp, Operation, Reader, constants as dw};

use super::cubin::{Cubin, Die, Physical, Saved, Slice, Slot};
use super::state::{Core, Space, Thread};
use crate::ids::Address;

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

/// A call on a thread's stack.
pub(super) struct Activation<'a> {
    core: &'a Core<'a>,
    thread: &'a Thread,
    /// The registers that its callees have changed. `None` if those cannot be unwound.
    changed: Option<HashMap<Physical, Option<u32>>>,
}

impl<'a> Activation<'a> {
    pub(super) fn innermost(core: &'a Core<'a>, thread: &'a Thread) -> Self {
        Self { core, thread, changed: Some(HashMap::new()) }
    }

    /// `code` is where this activation is, if any cubin has that address.
    pub(super) fn caller(&self, code: Option<&Cubin>, address: Address) -> Self {
        let unwind = || {
            let rules = code?.rules(address)?;
            let frame = self.register(rules.base?)?.wrapping_add(rules.offset as u32);
            let mut changed = self.changed.clone()?;
            changed.extend(rules.saved.iter().map(|(&register, &saved)| match saved {
                Saved::Lost => (register, None),
                Saved::At(offset) => (register, self.local_word(frame.wrapping_add(offset as u32))),
                Saved::In(other) => (register, self.register(other)),
            }));
            changed.insert(rules.base?, Some(frame));
            Some(changed)
        };
        Self { changed: unwind(), ..*self }
    }

    pub(super) fn register(&self, register: Physical) -> Option<u32> {
        let changed = self.changed.as_ref()?.get(&register).copied();
        changed.unwrap_or_else(|| self.core.register(self.thread, register.0, register.1))
    }

    fn local_word(&self, address: u32) -> Option<u32> {
        let mut bytes = [0; 4];
        self.core.read(self.thread, Space::Local, address.into(), &mut bytes)?;
        Some(u32::from_le_bytes(bytes))
    }

    /// A PTX register, which may be 128 bits wide.
    fn virtual_register(&self, code: &Cubin, address: Address, register: u64) -> Bytes {
        let slots = code.slots(address, register);
        let read = |slot: Slot| match slot {
            Slot::Register(register) => self.register(register),
            Slot::UpperHalf(register) => Some(self.register(register)? >> 16),
            Slot::Local(address) => self.local_word(address),
            Slot::Stack(base, offset) => {
                self.local_word(self.register(base)?.wrapping_add_signed(offset.into()))
            }
        };
        let word = |index| {
            slots.iter().filter(|(word, _)| *word == index).find_map(|&(_, slot)| read(slot))
        };
        (0..4)
            .flat_map(|index| word(index).map_or([None; 4], |it| it.to_le_bytes().map(Some)))
            .collect()
    }

    /// The `size` bytes of `variable` when the code is at `address`.
    pub(super) fn read(
        &self,
        code: &Cubin,
        address: Address,
        variable: &Die,
        size: u64,
    ) -> Result<Bytes, Missing> {
        let Some(expression) = variable.expression(dw::DW_AT_location, address.0) else {
            return constant(variable).ok_or(Missing::OptimizedOut);
        };
        let mut evaluator = Evaluator {
            frame: self,
            code,
            address,
            space: space_of(variable.number(dw::DW_AT_address_class)),
            stack: Vec::new(),
            is_address: false,
            value: None,
            bytes: Vec::new(),
            size: size.min(MAX_SIZE),
            missing: Missing::OptimizedOut,
        };
        let outcome = evaluator.run(expression, variable.encoding());
        let is_known = evaluator.bytes.iter().any(Option::is_some) || size == 0;
        outcome.and_then(|()| is_known.then_some(evaluator.bytes).ok_or(evaluator.missing))
    }
}

fn constant(variable: &Die) -> Option<Bytes> {
    Some(match variable.attribute(dw::DW_AT_const_value)? {
        AttributeValue::Block(bytes) => bytes.slice().iter().copied().map(Some).collect(),
        _ => variable.number(dw::DW_AT_const_value)?.to_le_bytes().map(Some).into(),
    })
}

/// From `DW_AT_address_class`. Constants have global addresses too.
fn space_of(class: Option<u64>) -> Space {
    match class {
        Some(6) => Space::Local,
        Some(7) => Space::Parameter,
        Some(8) => Space::Shared,
        _ => Space::Generic,
    }
}

/// Runs a location expression, as far as compilers for the GPU use them.
struct Evaluator<'a> {
    frame: &'a Activation<'a>,
    code: &'a Cubin,
    address: Address,
    space: Space,
    stack: Vec<u64>,
    /// DWARF 2 cannot say that a number is the value, so LLVM leaves a constant to stand alone.
    is_address: bool,
    /// Of the current piece, if that is not in memory.
    value: Option<Bytes>,
    /// The pieces so far.
    bytes: Bytes,
    size: u64,
    missing: Missing,
}

impl Evaluator<'_> {
    fn run(&mut self, mut expression: Slice, encoding: gimli::Encoding) -> Result<(), Missing> {
        while let Some(&opcode) = expression.slice().first() {
            if ![dw::DW_OP_regx, dw::DW_OP_bregx].contains(&DwOp(opcode)) {
                self.step(
                    Operation::parse(&mut expression, encoding).or(Err(Missing::Unreadable))?,
                )?;
                continue;
            }
            let register = expression.skip(1).and_then(|()| expression.read_uleb128());
            let value = self.frame.virtual_register(
                self.code,
                self.address,
                register.or(Err(Missing::Unreadable))?,
            );
            if opcode == dw::DW_OP_regx.0 {
                self.value = Some(value);
            } else {
                let offset = expression.read_sleb128().or(Err(Missing::Unreadable))?;
                value[0].ok_or(Missing::OptimizedOut)?;
                let base =
                    u64::from_le_bytes(std::array::from_fn(|index| value[index].unwrap_or(0)));
                self.is_address = true;
                self.stack.push(base.wrapping_add_signed(offset));
            }
        }
        self.end_piece(self.size);
        Ok(())
    }

    fn step(&mut self, operation: Operation<Slice>) -> Result<(), Missing> {
        self.is_address |=
            matches!(operation, Operation::Address { .. } | Operation::FrameOffset { .. });
        let mut pop = || self.stack.pop().ok_or(Missing::Unreadable);
        let pushed = match operation {
            Operation::Nop => return Ok(()),
            Operation::Address { address: value } | Operation::UnsignedConstant { value } => value,
            Operation::SignedConstant { value } => value.cast_unsigned(),
            Operation::PlusConstant { value } => pop()?.wrapping_add(value),
            Operation::Plus => pop()?.wrapping_add(pop()?),
            Operation::Minus => pop()?.wrapping_neg().wrapping_add(pop()?),
            // ptxas makes the frame address the base of every frame.
            Operation::FrameOffset { offset } => {
                self.space = Space::Local;
                let rules = self.code.rules(self.address).ok_or(Missing::Unreadable)?;
                let base =
                    rules.base.and_then(|it| self.frame.register(it)).ok_or(Missing::NotDumped)?;
                u64::from(base).wrapping_add_signed(rules.offset).wrapping_add_signed(offset)
            }
            Operation::StackValue => {
                self.value = Some(pop()?.to_le_bytes().map(Some).into());
                return Ok(());
            }
            Operation::Piece { size_in_bits, bit_offset: None } if size_in_bits % 8 == 0 => {
                self.end_piece(size_in_bits / 8);
                return Ok(());
            }
            _ => return Err(Missing::Unreadable),
        };
        self.stack.push(pushed);
        Ok(())
    }

    fn end_piece(&mut self, length: u64) {
        let end = (self.bytes.len() as u64).saturating_add(length).min(self.size) as usize;
        let (top, is_address) = (self.stack.pop(), std::mem::take(&mut self.is_address));
        let constant = top.filter(|_| !is_address).map(|it| it.to_le_bytes().map(Some).into());
        if let Some(value) = self.value.take().or(constant) {
            self.bytes.extend(value);
        } else if let Some(address) = top {
            let mut buffer = vec![0; end - self.bytes.len()];
            match self.frame.core.read(self.frame.thread, self.space, address, &mut buffer) {
                Some(()) => self.bytes.extend(buffer.into_iter().map(Some)),
                None => self.missing = Missing::NotDumped,
            }
        }
        self.bytes.resize(end, None);
    }
}
