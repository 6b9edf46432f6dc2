//! Location expressions, as far as compilers for the GPU use them: each piece of a variable is a
//! register, or a sum of registers and a constant, or in memory at such a sum.

use gimli::{DwOp, Operation, Reader, constants as dw};

use super::die::{Die, Slice};
use super::register_map::Virtual;
use crate::cuda::thread_state::Space;

pub(crate) struct Piece {
    pub(crate) place: Place,
    /// `None` for all that is left of the variable.
    pub(crate) size: Option<u64>,
}

pub(crate) enum Place {
    Nowhere,
    Register(Virtual),
    Value(Sum),
    Memory(Space, Sum),
}

#[derive(Clone, Copy)]
pub(crate) enum Base {
    Register(Virtual),
    /// The frame's address in local memory, which ptxas makes the base of every frame.
    Frame,
}

#[derive(Default)]
pub(crate) struct Sum {
    pub(crate) constant: u64,
    pub(crate) added: Vec<Base>,
    pub(crate) subtracted: Vec<Base>,
}

impl Sum {
    fn of(base: Option<Base>, constant: u64) -> Self {
        Self { constant, added: base.into_iter().collect(), subtracted: Vec::new() }
    }

    fn plus(mut self, other: Self) -> Self {
        self.added.extend(other.added);
        self.subtracted.extend(other.subtracted);
        Self { constant: self.constant.wrapping_add(other.constant), ..self }
    }

    fn negated(self) -> Self {
        Self {
            constant: self.constant.wrapping_neg(),
            added: self.subtracted,
            subtracted: self.added,
        }
    }
}

impl Place {
    pub(crate) fn registers(&self) -> Vec<Virtual> {
        let register = |base: &Base| if let Base::Register(it) = base { Some(*it) } else { None };
        match self {
            Self::Nowhere => Vec::new(),
            Self::Register(register) => vec![*register],
            Self::Value(sum) | Self::Memory(_, sum) => {
                sum.added.iter().chain(&sum.subtracted).filter_map(register).collect()
            }
        }
    }
}

/// What an expression has said so far of one piece.
#[derive(Default)]
struct PartialPiece {
    stack: Vec<Sum>,
    /// DWARF 2 cannot say that a number is the value, so LLVM leaves a constant to stand alone.
    space: Option<Space>,
    place: Option<Place>,
}

impl PartialPiece {
    fn finish(mut self, size: Option<u64>) -> Piece {
        let computed = self.stack.pop().map(|sum| match self.space {
            Some(space) => Place::Memory(space, sum),
            None => Place::Value(sum),
        });
        Piece { place: self.place.or(computed).unwrap_or(Place::Nowhere), size }
    }
}

/// `None` if the expression is damaged, or does more than these can say.
pub(crate) fn pieces(variable: &Die, mut expression: Slice) -> Option<Vec<Piece>> {
    // Constants have global addresses too.
    let space = match variable.number(dw::DW_AT_address_class) {
        Some(6) => Space::Local,
        Some(7) => Space::Parameter,
        Some(8) => Space::Shared,
        _ => Space::Generic,
    };
    let (mut pieces, mut partial) = (Vec::new(), PartialPiece::default());
    while let Some(opcode) = expression.slice().first().copied().map(DwOp) {
        if [dw::DW_OP_regx, dw::DW_OP_bregx].contains(&opcode) {
            let register =
                Virtual(expression.skip(1).and_then(|()| expression.read_uleb128()).ok()?);
            if opcode == dw::DW_OP_regx {
                partial.place = Some(Place::Register(register));
            } else {
                let offset = expression.read_sleb128().ok()?.cast_unsigned();
                partial.space.get_or_insert(space);
                partial.stack.push(Sum::of(Some(Base::Register(register)), offset));
            }
            continue;
        }
        let mut pop = || partial.stack.pop();
        let pushed = match Operation::parse(&mut expression, variable.encoding()).ok()? {
            Operation::Nop => continue,
            Operation::UnsignedConstant { value } => Sum::of(None, value),
            Operation::SignedConstant { value } => Sum::of(None, value.cast_unsigned()),
            Operation::PlusConstant { value } => pop()?.plus(Sum::of(None, value)),
            Operation::Plus => pop()?.plus(pop()?),
            Operation::Minus => pop()?.negated().plus(pop()?),
            Operation::Address { address } => {
                partial.space.get_or_insert(space);
                Sum::of(None, address)
            }
            Operation::FrameOffset { offset } => {
                partial.space = Some(Space::Local);
                Sum::of(Some(Base::Frame), offset.cast_unsigned())
            }
            Operation::StackValue => {
                partial.place = Some(Place::Value(pop()?));
                continue;
            }
            Operation::Piece { size_in_bits, bit_offset: None } if size_in_bits % 8 == 0 => {
                pieces.push(std::mem::take(&mut partial).finish(Some(size_in_bits / 8)));
                continue;
            }
            _ => return None,
        };
        partial.stack.push(pushed);
    }
    pieces.push(partial.finish(None));
    Some(pieces)
}
