//! A program, alive or dumped: its memory, and the files mapped into it.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Memory, ReadError, open_regular};

use super::ids::Pid;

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

/// Why the file behind a mapping cannot be had.
#[derive(Debug, thiserror::Error)]
pub(super) enum MappingError {
    #[error("the file has changed since it was loaded")]
    Replaced,
    #[error(
        "the file was deleted or replaced after it was loaded, and only root can still read it"
    )]
    OnlyMapped,
    #[error("the file was deleted or replaced after it was loaded")]
    Deleted,
}

/// The value for `key` in an auxiliary vector.
pub(super) fn auxiliary_value(vector: &[u8], key: u64) -> Option<Address> {
    let (words, _) = vector.as_chunks();
    let pair = words.chunks_exact(2).find(|pair| u64::from_le_bytes(pair[0]) == key)?;
    Some(Address(u64::from_le_bytes(pair[1])))
}

/// Whose a program is.
#[derive(Clone)]
pub struct Identity {
    /// In its own namespace.
    pub(crate) pid: Pid,
    pub(crate) users: Vec<u32>,
    /// A core does not say.
    pub(crate) started: Option<SystemTime>,
    /// Its parent, unless it has run a program of its own since the fork.
    pub(crate) forked_from: Option<Pid>,
}

/// A live process or a core file.
pub trait Program: Memory {
    fn machine(&self) -> Machine;

    fn identity(&self) -> io::Result<Identity>;

    /// The mapped files, by ascending address.
    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError>;

    /// The first of them, at least as far as the end of the file that holds `address`.
    fn mappings_through(&self, _address: Address) -> Result<Vec<FileMapping>, ReadError> {
        self.mappings()
    }

    /// The memory that can be run but not written, and shows no file.
    fn anonymous_code(&self) -> Vec<Range<Address>> {
        Vec::new()
    }

    /// Where the kernel has put its library for `clock_gettime` and the like.
    fn vdso(&self) -> Option<Address> {
        None
    }

    /// Opens the file behind a mapping.
    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError>;

    /// Our path to what the program calls `path`.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;

    /// Opens a path as the program would.
    fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(&self.resolve(path).ok_or(io::ErrorKind::NotFound)?)
    }
}
