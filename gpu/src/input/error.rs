//! What can be wrong with untrusted input.
//!
//! An error spoils one entry, one list or one file. The readers note it and go on, so that a
//! damaged process still yields everything that is intact.

use std::error::Error;
use std::io;

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Truncated;
use jitscope_debug_object::image::ImageError;

/// Why one thing could not be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the memory at {0} cannot be read")]
    Unreadable(Address),
    #[error("its {size} bytes at {start} run into memory that cannot be read")]
    Overrun { start: Address, size: u64 },
    #[error("{size} bytes are more than the {left} that the size limit leaves")]
    TooLarge { size: u64, left: u64 },
    #[error("{what} {value} is not supported")]
    Unsupported { what: &'static str, value: u64 },
    #[error("{0} is cut short")]
    Truncated(&'static str),
    #[error("the compressed data is damaged: {0}")]
    Compression(String),
    #[error("it is not {0}")]
    Not(&'static str),
    #[error(transparent)]
    Image(ImageError),
    #[error(transparent)]
    Merge(#[from] jitscope_debug_object::Error),
    #[error("an earlier image describes {0} too")]
    Overlap(Address),
    /// Sound, but beyond this crate.
    #[error("the device code{} is {form}, which cannot be listed", gpu.as_ref().map(|it| format!(" for {it}")).unwrap_or_default())]
    Opaque { form: String, gpu: Option<String> },
    #[error("bad ELF: {0}")]
    Elf(#[from] object::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A fault that only a reader in another crate knows of.
    #[error(transparent)]
    Other(Box<dyn Error + Send + Sync>),
}

impl ReadError {
    pub fn other(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }

    pub(crate) fn opaque(form: impl Into<String>, gpu: Option<String>) -> Self {
        Self::Opaque { form: form.into(), gpu }
    }
}

impl From<Truncated> for ReadError {
    fn from(Truncated(what): Truncated) -> Self {
        Self::Truncated(what)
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
