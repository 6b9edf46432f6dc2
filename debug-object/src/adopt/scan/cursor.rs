//! Reading DWARF's numbers while knowing their place in the section.

use std::fmt;

use crate::Error;
use crate::linked::DwarfSection;

/// Boxed, so that results stay small on the hot path.
pub(super) type Result<T = ()> = std::result::Result<T, Box<Error>>;

impl From<Box<Self>> for Error {
    fn from(error: Box<Self>) -> Self {
        *error
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) section: DwarfSection,
    /// From the start of the section to the end of what may be read.
    bytes: &'a [u8],
    pub(super) position: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(section: DwarfSection, bytes: &'a [u8], position: usize) -> Self {
        Self { section, bytes, position }
    }

    #[cold]
    pub(super) fn error(&self, cause: impl fmt::Display) -> Box<Error> {
        let (section, offset) = (self.section, self.position as u32);
        Box::new(Error::UnmergeableDwarf { section, offset, cause: cause.to_string() })
    }

    pub(super) fn end(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.position >= self.bytes.len()
    }

    pub(super) fn take(&mut self, count: u64) -> Result<&'a [u8]> {
        let bytes = usize::try_from(count).ok().and_then(|count| self.rest().get(..count));
        let bytes = bytes.ok_or_else(|| self.error("it is cut short"))?;
        self.position += bytes.len();
        Ok(bytes)
    }

    pub(super) fn skip(&mut self, count: u64) -> Result {
        self.take(count).map(drop)
    }

    /// Steps over `count` bytes, and returns a cursor for just those.
    pub(super) fn split(&mut self, count: u64) -> Result<Self> {
        let position = self.position;
        self.skip(count)?;
        Ok(Self { section: self.section, bytes: &self.bytes[..self.position], position })
    }

    pub(super) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A little-endian number of `width` bytes.
    pub(super) fn fixed(&mut self, width: u8) -> Result<u64> {
        Ok(self.take(width.into())?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// An unsigned LEB128 number. It steps over a signed one just as well.
    pub(super) fn leb(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..).step_by(7).take(20) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f).checked_shl(shift).unwrap_or(0);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(self.error("a number is too long"))
    }

    pub(super) fn skip_string(&mut self) -> Result {
        let length = self.rest().iter().position(|&byte| byte == 0).unwrap_or(self.rest().len());
        self.skip(length as u64 + 1)
    }

    /// Steps over a record that starts with its length, and returns it and the width of its offsets.
    pub(super) fn record(&mut self) -> Result<(Self, u8)> {
        let (length, width) = match self.fixed(4)? {
            0xffff_ffff => (self.fixed(8)?, 8),
            length => (length, 4),
        };
        Ok((self.split(length)?, width))
    }

    /// Reads a version number of `width` bytes, which must be among `known`.
    pub(super) fn version(&mut self, width: u8, known: &[u8]) -> Result<u8> {
        let (start, version) = (*self, self.fixed(width)?);
        let found = known.iter().find(|&&known| u64::from(known) == version);
        found.copied().ok_or_else(|| start.error(format_args!("version {version} is unknown")))
    }

    /// Reads the size of an address, which must be 8.
    pub(super) fn address_size(&mut self) -> Result {
        match self.byte()? {
            8 => Ok(()),
            size => Err(self.error(format_args!("addresses have {size} bytes, not 8"))),
        }
    }
}
