//! Why a request was refused. A refused request changes nothing.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use crate::Address;

/// Why a request was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description makes no sense.
    #[error(transparent)]
    Invalid(#[from] jitscope_debug_object::Error),
    /// Part of the range is still registered.
    #[error(
        "the range {new:?} overlaps {registered:?}, which is registered; \
         unregister that first, and flush if that was deferred"
    )]
    Overlap {
        /// The range that was refused.
        new: Range<Address>,
        /// The range that is in the way.
        registered: Range<Address>,
    },
    /// A file could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}

impl Error {
    /// Makes the argument for `map_err` on an operation on `path`.
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File { path: path.into(), cause }
    }
}
