//! What `jitscope inspect` prints and writes.

pub(crate) mod listing;
mod lookup;
pub(crate) mod repeats;
mod snapshot;

pub use self::listing::{Format, JSON_VERSION, Numbered};
pub use self::lookup::{Lookup, Lookups};
pub use self::repeats::Repeats;
pub use self::snapshot::{Snapshot, Subject, extract, replace};
