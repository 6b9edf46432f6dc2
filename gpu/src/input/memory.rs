//! Bytes by address, whether a process, a file or a buffer holds them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use jitscope_debug_object::Address;

use super::budget::Budget;
use super::error::ReadError;

pub const PAGE_SIZE: u64 = 4096;

/// Bytes by address.
pub trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError>;
}

impl dyn Memory + '_ {
    pub fn words<const N: usize>(&self, address: Address) -> Result<[u64; N], ReadError> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    /// Copies a range whose size is untrusted.
    pub fn copy(
        &self,
        address: Address,
        size: u64,
        budget: &mut Budget,
    ) -> Result<Vec<u8>, ReadError> {
        // A wrong size nearly always ends in unmapped memory, and then it costs no budget.
        if size > 0 && self.read(address + (size - 1), &mut [0]).is_err() {
            return Err(ReadError::Overrun { start: address, size });
        }
        let mut bytes = vec![0; budget.spend(size)?];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads up to a zero byte, touching no page beyond the one that holds it.
    pub fn c_string(&self, start: Address, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        let mut text = Vec::new();
        loop {
            let address = start + text.len() as u64;
            let page = &mut [0; PAGE_SIZE as usize][(address.0 % PAGE_SIZE) as usize..];
            self.read(address, page)?;
            let end = page.iter().position(|&byte| byte == 0);
            let piece = &page[..end.unwrap_or(page.len())];
            budget.spend(piece.len() as u64)?;
            text.extend_from_slice(piece);
            if end.is_some() {
                return Ok(text);
            }
        }
    }
}

/// A file, addressed by offset. `/proc/PID/mem` is one.
impl Memory for File {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.read_exact_at(buffer, address.0).map_err(|_| ReadError::Unreadable(address))
    }
}

/// Bytes at address zero.
impl Memory for &[u8] {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        let bytes = slice(self, address.0, buffer.len() as u64);
        buffer.copy_from_slice(bytes.ok_or(ReadError::Unreadable(address))?);
        Ok(())
    }
}

/// Part of `bytes`, by an untrusted offset and size.
pub fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

pub fn read_whole(file: &File, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
    (file as &dyn Memory).copy(Address::NULL, file.metadata()?.len(), budget)
}

/// Opens a path that untrusted input named. Opening a device can have effects, and opening a pipe
/// can block, so only regular files will do.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}
