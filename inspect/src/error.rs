//! The error that ends an inspection.

use std::io;
use std::path::PathBuf;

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
