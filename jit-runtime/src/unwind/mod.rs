//! Unwind tables for exceptions, panics and `backtrace()`.
//!
//! The unwinder finds the tables of loaded files by itself, and must be handed those of JIT-compiled
//! code. This is independent of any debugger, so it always takes effect at once.

mod groups;
#[allow(unsafe_code)]
mod table;
#[allow(unsafe_code)]
mod unwinder;

use std::sync::Mutex;

use self::groups::Groups;
pub use self::table::UnwindTable;
use crate::lock;

static GROUPS: Mutex<Groups> = Mutex::new(Groups::new());

pub(crate) fn set_compaction(enabled: bool) {
    lock(&GROUPS).set_compaction(enabled);
}

pub(crate) fn count() -> usize {
    lock(&GROUPS).count()
}
