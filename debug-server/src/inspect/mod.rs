//! Reads JIT entries and GPU code objects from a process, a core file or a file on disk.
//!
//! Everything read here is untrusted. Damage costs the one entry or list that has it, and is
//! reported beside whatever was readable.

pub(crate) mod container;
mod core_file;
pub(crate) mod fault;
mod fields;
pub(crate) mod findings;
pub(crate) mod follow;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
pub(crate) mod image;
pub(crate) mod jit;
pub(crate) mod list;
pub(crate) mod loaded;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod r_debug;
pub(crate) mod report;
pub(crate) mod rocm;
mod snapshot;
mod survey;
mod watch;

use std::io;
use std::path::PathBuf;

pub(crate) use self::follow::{Follower, JitPolicy};
pub use self::report::Lookup;
pub use self::snapshot::Snapshot;
pub use self::watch::watch;

/// How many bytes are copied and decompressed for one input, unless the caller sets a limit.
pub const DEFAULT_SIZE_LIMIT: u64 = 2 << 30;

/// What to inspect.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subject {
    /// A live process. It is not stopped.
    Process(i32),
    /// A core file, whose program and libraries are still where they were.
    Core(PathBuf),
    /// An image, a container of GPU code, or a program or library with such containers in it.
    File(PathBuf),
}

/// The form of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For people. It may change between releases.
    Text,
    /// One JSON object on a line, in the form that `docs/inspect.md` gives.
    Json,
}

/// Why nothing could be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No process has this id.
    #[error("there is no process {0}")]
    NoProcess(i32),
    /// The process belongs to another user, or the system forbids tracing it.
    #[error("not allowed to read process {0}; run as root, or see kernel.yama.ptrace_scope")]
    Denied(i32),
    /// The subject cannot be read, or is not what it was said to be.
    #[error("{0}")]
    Unreadable(String),
    /// An image could not be extracted.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn of_process(pid: i32, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::NoProcess(pid),
            io::ErrorKind::PermissionDenied => Self::Denied(pid),
            _ if error.raw_os_error() == Some(libc::ESRCH) => Self::NoProcess(pid),
            _ => Self::Unreadable(format!("process {pid}: {error}")),
        }
    }
}
