//! A file that stays open for the life of a host which may close descriptors that are not its own.
//!
//! A daemon closes them all, and the number then goes to a file of the daemon's. Opening the path
//! for each write would be simpler, but fails once the host has changed its user or its root.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

pub(super) struct KeptFile {
    file: Option<File>,
    path: PathBuf,
    identity: Identity,
}

/// Device, inode and time of birth. A new file can have the inode of a deleted one.
#[derive(PartialEq)]
struct Identity(u64, u64, Option<SystemTime>);

impl Identity {
    fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(|it| Self(it.dev(), it.ino(), it.created().ok()))
    }
}

impl KeptFile {
    /// Keeps `file`, which is open for appending at `path`.
    pub(super) fn new(file: &File, path: &Path) -> io::Result<Self> {
        // A copy is never descriptor 0, 1 or 2, which a host that closed them may still write to.
        let copy = Some(file.try_clone()?);
        Ok(Self { file: copy, path: path::absolute(path)?, identity: Identity::of(file)? })
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = self.take_if_ours().map_or_else(|| self.reopen(), Ok)?;
        self.file.insert(file).write_all(bytes)
    }

    fn take_if_ours(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if self.is_this(&file) {
            return Some(file);
        }
        mem::forget(file);
        None
    }

    fn reopen(&self) -> io::Result<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().append(true).custom_flags(flags).open(&self.path)?;
        if !self.is_this(&file) {
            return Err(io::Error::other(format!("{} has been replaced", self.path.display())));
        }
        file.try_clone()
    }

    fn is_this(&self, file: &File) -> bool {
        Identity::of(file).is_ok_and(|identity| identity == self.identity)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.take_if_ours();
    }
}
