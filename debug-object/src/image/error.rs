//! Why an image cannot be read.

/// Why an image cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    /// It is some other kind of file.
    #[error("it is not a 64-bit little-endian ELF file")]
    NotElf,
    /// A header or a table makes no sense.
    #[error(transparent)]
    Damaged(#[from] object::Error),
    /// The part named is cut short.
    #[error("{0} is cut short")]
    Truncated(&'static str),
    /// A section is compressed by this unknown `ELFCOMPRESS_` method.
    #[error("a section is compressed by the unknown method {0}")]
    UnknownCompression(u32),
    /// A section does not decompress to the size that it claims.
    #[error("a section does not decompress: {0}")]
    Compression(object::Error),
    /// The budget is spent.
    #[error("it needs {size} more bytes, and only {left} are allowed")]
    TooLarge {
        /// The bytes that were asked for.
        size: u64,
        /// What remained of the budget.
        left: u64,
    },
}

/// Takes `size` bytes from `budget`, before anything of that size is allocated or read.
pub(super) fn spend(budget: &mut u64, size: u64) -> Result<(), ImageError> {
    *budget = budget.checked_sub(size).ok_or(ImageError::TooLarge { size, left: *budget })?;
    Ok(())
}

impl From<ImageError> for crate::Error {
    fn from(error: ImageError) -> Self {
        Self::InvalidElf(error.to_string())
    }
}
