//! The two views that the readers take of a program, alive or dumped: its memory, and the files
//! mapped into it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jitscope_debug_object::Machine;

use crate::budget::Budget;
use crate::ids::{Address, Pid};
use crate::read_error::ReadError;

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

/// A range of addresses that shows part of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileMapping {
    pub range: Range<Address>,
    pub offset: u64,
    pub path: PathBuf,
}

impl FileMapping {
    /// The one of the `sorted` mappings that holds `address`.
    pub(crate) fn at(sorted: &[Self], address: Address) -> Option<&Self> {
        let below = sorted.partition_point(|mapping| mapping.range.start <= address);
        sorted[..below].last().filter(|mapping| address < mapping.range.end)
    }

    /// The path, without the mark that the kernel adds once the file is no longer there.
    pub(crate) fn original_path(&self) -> &Path {
        let path = self.path.as_os_str().as_bytes();
        OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).as_ref()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.original_path() != self.path
    }

    /// Where in the file the byte at `address` comes from.
    pub fn offset_of(&self, address: Address) -> Option<u64> {
        let inside = self.range.contains(&address);
        inside.then(|| self.offset.wrapping_add(address.0 - self.range.start.0))
    }
}

/// Whose a program is.
pub struct Identity {
    /// In its own namespace.
    pub(crate) pid: Pid,
    pub(crate) users: Vec<u32>,
    /// A core does not say.
    pub(crate) started: Option<SystemTime>,
}

/// A live process or a core file.
pub trait Program: Memory {
    fn machine(&self) -> Machine;

    fn identity(&self) -> io::Result<Identity>;

    /// The mapped files, by ascending address.
    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError>;

    /// Opens the file behind a mapping.
    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError>;

    /// Our path to what the program calls `path`.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;

    /// Opens a path as the program would.
    fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(&self.resolve(path).ok_or(io::ErrorKind::NotFound)?)
    }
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
