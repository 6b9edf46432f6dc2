//! Building a debug object from a linker's output.
//!
//! The linker has placed the code and applied every relocation. It also knows from those
//! relocations which fields of the DWARF are offsets into other DWARF sections, and that list is
//! all that merging needs.

mod builder;
mod merger;

pub use self::builder::{Builder, Reference};
pub use self::merger::{Merger, Part};
pub use crate::section::DwarfSection;
pub use crate::symbols::{Binding, SymbolKind};
