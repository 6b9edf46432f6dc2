//! The error that ends an inspection.

use std::io;
use std::path::PathBuf;

/// Why nothing could be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no process {0}")]
    NoProcess(i32),
    /// The process belongs to another user, or the system forbids tracing it.
    #[error("not allowed to read process {0}; run as root, or see kernel.yama.ptrace_scope")]
    Denied(i32),
    /// The process is this user's, but has closed itself to debuggers.
    #[error(
        "process {0} is not dumpable, so only root can read it: it has changed its user or group, \
         was started from a privileged or unreadable file, or has called prctl(PR_SET_DUMPABLE, 0)"
    )]
    NotDumpable(i32),
    /// The subject cannot be read, or is not what it was said to be.
    #[error("{0}")]
    Unreadable(String),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}
