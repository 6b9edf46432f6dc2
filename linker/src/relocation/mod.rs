//! Relocations in terms that no CPU owns: a [`Formula`], and a [`Field`] for its result.

mod field;
mod formula;

pub use field::{Bits, Field, Range, Unfit};
pub use formula::{Formula, Operand, Origin};

/// One row of a CPU's table of relocations.
#[derive(Clone, Copy)]
pub struct Howto {
    pub formula: Formula,
    pub field: &'static Field,
}

impl Howto {
    /// Whether it may fall short of the next segment, as in a tiny code model. A call can take a stub.
    pub fn is_short(&self) -> bool {
        let Formula(operand, origin) = self.formula;
        let is_narrow = matches!(self.field.range, Range::Signed(..32));
        is_narrow && origin.is_relative() && operand != Operand::Callee
    }

    /// Whether it puts a whole address in 32 bits, as code that is not position-independent does.
    pub fn holds_low_address(&self) -> bool {
        self.formula == Formula(Operand::Symbol, Origin::Zero)
            && matches!(
                self.field.range,
                Range::Signed(32) | Range::Unsigned(32) | Range::Either(32)
            )
    }
}
