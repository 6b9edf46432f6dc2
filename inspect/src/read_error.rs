//! What can be wrong with untrusted input.
//!
//! An error spoils one entry, one list or one file. The readers note it and go on, so that a
//! damaged process still yields everything that is intact.

use std::io;

use jitscope_debug_object::image::ImageError;

use crate::ids::Address;

/// Why one thing could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the memory at {0} cannot be read")]
    Unreadable(Address),
    #[error("its {size} bytes at {start} run into memory that cannot be read")]
    Overrun { start: Address, size: u64 },
    #[error("{0} is not aligned as an entry must be")]
    Misaligned(Address),
    #[error("the list has a cycle: it comes back to {0}")]
    Cycle(Address),
    #[error("the list is half linked: {entry} points back to {found}, not to {expected}")]
    BackLink { entry: Address, found: Address, expected: Address },
    #[error("the list is half linked: {0} is being registered but is not on it")]
    Unlinked(Address),
    #[error("the list goes on after {0} entries")]
    TooLong(usize),
    #[error("{size} bytes are more than the {left} that the size limit leaves")]
    TooLarge { size: u64, left: u64 },
    #[error("{what} {value} is not supported")]
    Unsupported { what: &'static str, value: u64 },
    #[error("{0} is cut short")]
    Truncated(&'static str),
    #[error("the compressed data is damaged: {0}")]
    Compression(String),
    #[error("the URI is malformed: {0}")]
    Uri(&'static str),
    #[error("it is not {0}")]
    Not(&'static str),
    #[error("the file has changed since it was loaded")]
    Replaced,
    #[error(
        "the file was deleted or replaced after it was loaded, and only root can still read it"
    )]
    OnlyMapped,
    #[error("the file was deleted or replaced after it was loaded")]
    Deleted,
    #[error("it is ignored, because user {0} owns it and the program is another's")]
    ForeignOwner(u32),
    #[error("it is ignored, because it is older than the process; an earlier one left it")]
    Stale,
    #[error(transparent)]
    Image(ImageError),
    #[error(transparent)]
    Merge(#[from] jitscope_debug_object::Error),
    #[error("an earlier image describes {0} too")]
    Overlap(Address),
    #[error("there is no JIT code to merge")]
    NothingToMerge,
    /// Sound, but beyond this crate.
    #[error("the device code{} is {form}, which cannot be listed", gpu.as_ref().map(|it| format!(" for {it}")).unwrap_or_default())]
    Opaque { form: String, gpu: Option<String> },
    #[error("bad archive: {0}")]
    Archive(object::Error),
    #[error("bad ELF: {0}")]
    Elf(#[from] object::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ReadError {
    pub(crate) fn opaque(form: impl Into<String>, gpu: Option<String>) -> Self {
        Self::Opaque { form: form.into(), gpu }
    }
}

impl From<ImageError> for ReadError {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::TooLarge { size, left } => Self::TooLarge { size, left },
            ImageError::Damaged(cause) => Self::Elf(cause),
            other => Self::Image(other),
        }
    }
}
