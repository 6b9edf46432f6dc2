//! A file that lies in memory, with a path that means the same to a debugger or a symbolizer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{DupFlags, dup3, fcntl_dupfd_cloexec};

use crate::loader::Library;
use crate::native::Trust;

/// Well above the numbers that a program expects its own files to get.
const FIRST_DESCRIPTOR: i32 = 200;

/// A program may close descriptors that it did not open, and the number is then no longer ours.
pub(crate) struct MemoryFile {
    descriptor: Option<OwnedFd>,
    /// Its device and inode.
    identity: (u64, u64),
    pub(crate) path: String,
}

impl MemoryFile {
    pub(crate) fn new(trust: Trust, bytes: &[u8]) -> io::Result<Self> {
        let mut file = Self::spelled("", bytes)?;
        // The loader goes by name, and remembers those of libraries whose files have been closed.
        while Library::if_loaded(trust, file.path.as_bytes()).is_some() {
            file.path = file.path.replacen("/fd/", "/fd/./", 1);
        }
        Ok(file)
    }

    /// For one of very many libraries. Its path spells a number in binary, so no other has had it.
    pub(crate) fn numbered(bytes: &[u8]) -> io::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        Self::spelled(&format!("0{number:b}").replace('0', "/").replace('1', "./"), bytes)
    }

    /// `detour` is a part of the path that leads nowhere.
    fn spelled(detour: &str, bytes: &[u8]) -> io::Result<Self> {
        let (file, identity) = filled(bytes)?;
        // The limit on descriptors may be lower.
        let descriptor = fcntl_dupfd_cloexec(&file, FIRST_DESCRIPTOR).unwrap_or(file.into());
        let process = fs::read_link("/proc/self")?;
        let path = format!("/proc/{}/fd/{detour}{}", process.display(), descriptor.as_raw_fd());
        Ok(Self { descriptor: Some(descriptor), identity, path })
    }

    /// Gives the path a new file. Whoever has the old one open keeps it as it was.
    pub(crate) fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.disown_if_lost();
        let closed = || io::Error::other("the program has closed its descriptor");
        let descriptor = self.descriptor.as_mut().ok_or_else(closed)?;
        let (file, identity) = filled(bytes)?;
        dup3(file, descriptor, DupFlags::CLOEXEC)?;
        self.identity = identity;
        Ok(())
    }

    fn disown_if_lost(&mut self) {
        let is_lost = |descriptor: &mut OwnedFd| {
            !rustix::fs::fstat(descriptor).is_ok_and(|it| (it.st_dev, it.st_ino) == self.identity)
        };
        let _ = ManuallyDrop::new(self.descriptor.take_if(is_lost));
    }
}

impl Drop for MemoryFile {
    fn drop(&mut self) {
        self.disown_if_lost();
    }
}

fn filled(bytes: &[u8]) -> io::Result<(File, (u64, u64))> {
    let mut file = File::from(memfd_create("jitscope-library", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    let metadata = file.metadata()?;
    Ok((file, (metadata.dev(), metadata.ino())))
}
