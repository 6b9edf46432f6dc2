//! Little-endian fields, read one after another from untrusted bytes.

use std::ffi::CStr;

use crate::memory::slice;
use crate::read_error::ReadError;

pub(crate) struct Fields<'data> {
    /// What the bytes are, for the message when they run out.
    what: &'static str,
    rest: &'data [u8],
}

impl<'data> Fields<'data> {
    pub(crate) fn new(what: &'static str, bytes: &'data [u8]) -> Self {
        Self { what, rest: bytes }
    }

    pub(crate) fn bytes(&mut self, size: u64) -> Result<&'data [u8], ReadError> {
        let bytes = slice(self.rest, 0, size).ok_or(ReadError::Truncated(self.what))?;
        self.rest = &self.rest[bytes.len()..];
        Ok(bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ReadError> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(ReadError::Truncated(self.what))?;
        self.rest = rest;
        Ok(*array)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, ReadError> {
        self.array().map(u16::from_le_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, ReadError> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, ReadError> {
        self.array().map(u64::from_le_bytes)
    }

    /// Reads up to a zero byte, and leaves that out.
    pub(crate) fn c_string(&mut self) -> Result<&'data [u8], ReadError> {
        let text =
            CStr::from_bytes_until_nul(self.rest).or(Err(ReadError::Truncated(self.what)))?;
        self.rest = &self.rest[text.count_bytes() + 1..];
        Ok(text.to_bytes())
    }

    pub(crate) fn rest(&self) -> &'data [u8] {
        self.rest
    }
}
