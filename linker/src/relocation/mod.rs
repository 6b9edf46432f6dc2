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
