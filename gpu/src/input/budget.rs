//! The limit on how much untrusted input is held.

use super::error::ReadError;

/// How many bytes of one input are held at once, unless the caller sets a limit.
pub const DEFAULT_SIZE_LIMIT: u64 = 2 << 30;

/// How many more bytes may be copied or decompressed.
///
/// One budget covers all that is kept of an input. A limit for each image would not do, since a
/// small input can name the same large image a million times. What is let go again spends a clone.
#[derive(Clone)]
pub struct Budget(u64);

impl Budget {
    pub fn new(bytes: u64) -> Self {
        Self(bytes)
    }

    /// Takes `size` bytes, before anything of that size is allocated.
    pub fn spend(&mut self, size: u64) -> Result<usize, ReadError> {
        let too_large = || ReadError::TooLarge { size, left: self.0 };
        let length = usize::try_from(size).map_err(|_| too_large())?;
        self.0 = self.0.checked_sub(size).ok_or_else(too_large)?;
        Ok(length)
    }

    /// The count itself, for the functions of `debug-object` that spend from it.
    pub fn left(&mut self) -> &mut u64 {
        &mut self.0
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self(DEFAULT_SIZE_LIMIT)
    }
}
