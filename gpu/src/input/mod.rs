//! Reading untrusted bytes within a limit. `jitscope-inspect` reads processes by the same means.

mod budget;
mod error;
mod escaped;
mod memory;

pub use self::budget::{Budget, DEFAULT_SIZE_LIMIT};
pub use self::error::ReadError;
pub use self::escaped::Escaped;
pub use self::memory::{Memory, PAGE_SIZE, open_regular, read_whole, slice};
