//! Unwind tables for exceptions, panics and `backtrace()`.
//!
//! The unwinder finds the tables of loaded files by itself, and must be handed those of JIT-compiled
//! code. This is independent of any debugger, so it always takes effect at once.

mod groups;
#[allow(unsafe_code)]
mod probe;
#[allow(unsafe_code)]
mod table;
#[allow(unsafe_code)]
mod unwinder;

use self::groups::GROUPS;
pub use self::table::UnwindTable;
use crate::lock::lock;

pub(crate) fn set_compaction(enabled: bool) {
    lock(&GROUPS).set_compaction(enabled);
}

pub(crate) fn count() -> usize {
    lock(&GROUPS).count()
}
