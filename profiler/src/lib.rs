//! A sampling profiler that knows JIT code. This crate is internal to jitscope, and any release may
//! change it.
//!
//! The kernel copies a thread's registers and the top of its stack at each sample. They are unwound
//! within milliseconds, while the code is still there, and only a count for each stack is kept.
//!
//! ```text
//! session            a command or a running process, from start to end
//! child              the tracer of a command
//! output             tables, flame graphs and the other formats
//! recorder           records, in order of time, to counts
//! process, profile   one process's code; the counts, and their names
//! sampler, record    the kernel's events; what they write
//! sys                perf_event_open and its buffers
//! ```
#![expect(missing_docs, reason = "the crate is internal")]

mod child;
mod error;
mod output;
mod process;
mod profile;
mod record;
mod recorder;
mod sampler;
mod session;
#[allow(unsafe_code)]
mod sys;

pub use self::child::{Deliveries, Ending};
pub use self::error::Error;
pub use self::output::Format;
pub use self::profile::{Counts, Profile};
pub use self::session::Session;

/// Reads `bytes` as the records in a buffer.
#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) {
    assert!(record::parse_all(bytes).count() <= bytes.len() / 8);
}
