//! What can be wrong with untrusted input, and the limit on how much of it is held.
//!
//! A fault spoils one entry, one list or one file. The readers note it and go on, so that a
//! damaged process still yields everything that is intact.

use std::io;

use crate::ids::Address;

/// Why one thing could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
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
    #[error("bad ELF: {0}")]
    Elf(#[from] object::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// How many more bytes may be copied or decompressed.
///
/// One budget covers a whole input. A limit for each image would not do, since a small input can
/// name the same large image a million times.
pub(crate) struct Budget(u64);

impl Budget {
    pub(crate) fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// Takes `size` bytes, before anything of that size is allocated.
    pub(crate) fn spend(&mut self, size: u64) -> Result<usize, Fault> {
        let too_large = || Fault::TooLarge { size, left: self.0 };
        let length = usize::try_from(size).map_err(|_| too_large())?;
        self.0 = self.0.checked_sub(size).ok_or_else(too_large)?;
        Ok(length)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(super::DEFAULT_SIZE_LIMIT)
    }
}
