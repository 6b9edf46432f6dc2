//! Little-endian fields, read one after another from untrusted bytes.

use std::fmt::Display;

/// What a [`Cursor`]'s bytes are. It words the errors, so that each says where it arose.
pub trait Source: Copy {
    /// What a failed read returns.
    type Error;

    /// The error for the field at `position`.
    fn error(self, position: usize, cause: &dyn Display) -> Self::Error;
}

/// The bytes ended inside a field.
#[derive(Debug, thiserror::Error)]
#[error("{0} is cut short")]
pub struct Truncated(pub &'static str);

/// A name for the bytes, such as "the fatbin".
impl Source for &'static str {
    type Error = Truncated;

    fn error(self, _: usize, _: &dyn Display) -> Truncated {
        Truncated(self)
    }
}

/// A reader that knows its offset, which gimli's do not.
#[derive(Clone, Copy)]
pub struct Cursor<'a, S = &'static str> {
    /// What is being read.
    pub source: S,
    /// From offset zero to the end of what may be read.
    bytes: &'a [u8],
    /// Of the next field. It may lie past the end.
    pub position: usize,
}

#[allow(missing_docs, reason = "a reader is named for what it reads")]
impl<'a, S: Source> Cursor<'a, S> {
    pub fn new(source: S, bytes: &'a [u8]) -> Self {
        Self { source, bytes, position: 0 }
    }

    pub fn at(self, position: usize) -> Self {
        Self { position, ..self }
    }

    #[cold]
    pub fn error(&self, cause: impl Display) -> S::Error {
        self.source.error(self.position, &cause)
    }

    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.position..).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.position >= self.bytes.len()
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u8], S::Error> {
        let bytes = usize::try_from(count).ok().and_then(|count| self.rest().get(..count));
        let bytes = bytes.ok_or_else(|| self.error("it is cut short"))?;
        self.position += bytes.len();
        Ok(bytes)
    }

    pub fn skip(&mut self, count: u64) -> Result<(), S::Error> {
        self.take(count).map(drop)
    }

    /// Steps over `count` bytes, and returns a cursor for just those.
    pub fn split(&mut self, count: u64) -> Result<Self, S::Error> {
        let position = self.position;
        self.skip(count)?;
        Ok(Self { source: self.source, bytes: &self.bytes[..self.position], position })
    }

    pub fn byte(&mut self) -> Result<u8, S::Error> {
        Ok(self.take(1)?[0])
    }

    /// A number of `width` bytes.
    pub fn fixed(&mut self, width: u8) -> Result<u64, S::Error> {
        Ok(self.take(width.into())?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn u16(&mut self) -> Result<u16, S::Error> {
        Ok(self.fixed(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32, S::Error> {
        Ok(self.fixed(4)? as u32)
    }

    pub fn u64(&mut self) -> Result<u64, S::Error> {
        self.fixed(8)
    }

    /// An unsigned LEB128 number. It steps over a signed one just as well.
    pub fn leb(&mut self) -> Result<u64, S::Error> {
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

    /// Reads up to a zero byte, and leaves that out.
    pub fn c_string(&mut self) -> Result<&'a [u8], S::Error> {
        let length = self.rest().iter().position(|&byte| byte == 0).unwrap_or(self.rest().len());
        Ok(&self.take(length as u64 + 1)?[..length])
    }

    /// Steps over a DWARF record that starts with its length, and returns it and the width of its
    /// offsets.
    pub fn record(&mut self) -> Result<(Self, u8), S::Error> {
        let (length, width) = match self.fixed(4)? {
            0xffff_ffff => (self.fixed(8)?, 8),
            length => (length, 4),
        };
        Ok((self.split(length)?, width))
    }
}
