//! The two views that the readers take of a program, alive or dumped: its memory, and the files
//! mapped into it.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::fault::{Budget, Fault};
use crate::ids::Address;

pub(crate) const PAGE_SIZE: u64 = 4096;

impl Address {
    pub(crate) const NULL: Self = Self(0);
}

/// As a string, because many JSON readers round numbers beyond 2⁵³.
impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Bytes by address.
pub(crate) trait Memory {
    /// Fills all of `buffer`, or fails.
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault>;
}

impl dyn Memory + '_ {
    pub(crate) fn words<const N: usize>(&self, address: Address) -> Result<[u64; N], Fault> {
        let mut words = [[0; 8]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_le_bytes))
    }

    /// Copies a range whose size is untrusted.
    pub(crate) fn copy(
        &self,
        address: Address,
        size: u64,
        budget: &mut Budget,
    ) -> Result<Vec<u8>, Fault> {
        // A wrong size nearly always ends in unmapped memory, and then it costs no budget.
        if size > 0 && self.read(address + (size - 1), &mut [0]).is_err() {
            return Err(Fault::Overrun { start: address, size });
        }
        let mut bytes = vec![0; budget.spend(size)?];
        self.read(address, &mut bytes)?;
        Ok(bytes)
    }

    /// Reads up to a zero byte, touching no page beyond the one that holds it.
    pub(crate) fn c_string(&self, start: Address, budget: &mut Budget) -> Result<Vec<u8>, Fault> {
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
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.read_exact_at(buffer, address.0).map_err(|_| Fault::Unreadable(address))
    }
}

/// Bytes at address zero.
#[cfg(any(test, feature = "fuzzing"))]
impl Memory for &[u8] {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let bytes = slice(self, address.0, buffer.len() as u64);
        buffer.copy_from_slice(bytes.ok_or(Fault::Unreadable(address))?);
        Ok(())
    }
}

/// Part of `bytes`, by an untrusted offset and size.
pub(crate) fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
}

/// A range of addresses that shows part of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mapping {
    pub(crate) range: Range<Address>,
    pub(crate) offset: u64,
    pub(crate) path: PathBuf,
}

impl Mapping {
    /// Where in the file the byte at `address` comes from.
    pub(crate) fn offset_of(&self, address: Address) -> Option<u64> {
        let inside = self.range.contains(&address);
        inside.then(|| self.offset.wrapping_add(address.0 - self.range.start.0))
    }
}

/// A live process or a core file.
pub(crate) trait Program: Memory {
    /// The mapped files, by ascending address.
    fn mappings(&self) -> Result<Vec<Mapping>, Fault>;

    /// Opens the file behind a mapping.
    fn open_mapped(&self, mapping: &Mapping) -> Result<File, Fault>;

    /// Opens a path as the program would.
    fn open(&self, path: &Path) -> io::Result<File>;
}

pub(crate) fn read_whole(file: &File, budget: &mut Budget) -> Result<Vec<u8>, Fault> {
    (file as &dyn Memory).copy(Address::NULL, file.metadata()?.len(), budget)
}

/// Opens a path that untrusted input named. Opening a device can have effects, and opening a pipe
/// can block, so only regular files will do.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}
