//! Unwind tables for exceptions, panics and `backtrace()`.
//!
//! The unwinder finds the tables of loaded files by itself, and must be told of those of JIT-compiled
//! code. This is independent of any debugger, so it always takes effect at once.

mod directory;
mod groups;
#[allow(unsafe_code)]
mod probe;
#[allow(unsafe_code)]
mod table;
mod tables;
#[allow(unsafe_code)]
mod unwinder;

pub use self::table::UnwindTable;
pub(crate) use self::tables::{count, set_compaction};
