//! Reads JIT entries and GPU code objects from a process, a core file or a file on disk. This crate
//! is internal to jitscope and changes freely.
//!
//! It reads and never controls. Everything read here is untrusted: damage costs the one entry or
//! list that has it, and is reported beside whatever was readable.
//!
//! Each layer knows only those below it:
//!
//! ```text
//! report, stacks, repack   listings and lookups; backtraces; a core that debuggers open quickly
//! sources                  where code is listed: JIT lists, perf files, ROCm's list, GPU files
//! process                  a program, alive or dumped: its memory and its files
//! ```

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "an internal crate documents only what a name cannot say")]

mod arch;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod process;
pub mod repack;
pub mod report;
pub mod sources;
pub mod stacks;

pub use jitscope_gpu::input::{
    Budget, DEFAULT_SIZE_LIMIT, Escaped, Memory, PAGE_SIZE, ReadError, read_whole,
};

pub use self::error::Error;
pub use self::report::{Format, Lookup, Snapshot, Subject};
