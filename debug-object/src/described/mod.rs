//! Building a debug object for machine code that no object file describes.
//!
//! An engine says what it knows about a [`Function`], which may be only a name and a range, and this
//! module writes the symbol, the DWARF and the unwind rules that a compiler would have.

mod abbreviations;
mod body;
mod code;
mod entries;
mod fde;
mod function;
mod function_types;
mod function_variables;
mod info;
mod lines;
mod lists;
mod location;
mod prologue;
mod rules;
mod types;
mod unwind;
mod write;

#[doc(hidden)]
pub use self::fde::Fde;
pub use self::function::Function;
pub use self::location::Location;
pub use self::rules::UnwindRules;
pub use self::types::{Type, TypeId};
pub use self::unwind::Unwind;
pub use crate::arch::Register;
