//! Reads JIT entries and GPU code objects from a process, a core file or a file on disk.
//!
//! Everything read here is untrusted. Damage costs the one entry or list that has it, and is
//! reported beside whatever was readable.

mod watch;
mod watch_output;

pub use jitscope_inspect::{DEFAULT_SIZE_LIMIT, Error, Format, Lookup, Snapshot, Subject};

pub use self::watch::watch;
