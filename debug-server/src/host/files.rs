//! Remote files. A client names an open file by a number that is good only on its own connection.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use jitscope_debug_target::Pid;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::bytes;
use crate::procfs;
use crate::protocol::{self, PACKET_SIZE, Reply};

/// Keeps one client from using up the descriptors of all.
const MOST_OPEN_FILES: u32 = 900;

/// The protocol's flags for `open`, and lldb's for not following links.
const FLAGS: [(u32, OFlags); 7] = [
    (0x1, OFlags::WRONLY),
    (0x2, OFlags::RDWR),
    (0x8, OFlags::APPEND),
    (0x200, OFlags::CREATE),
    (0x400, OFlags::TRUNC),
    (0x800, OFlags::EXCL),
    (1 << 29, OFlags::NOFOLLOW),
];

#[derive(Default)]
pub(crate) struct Files {
    open: BTreeMap<u32, File>,
    /// The root of a process in another mount namespace, if the client has asked for its view.
    root: Option<PathBuf>,
}

impl Files {
    /// Relative paths start at `directory`.
    pub(crate) fn answer(&mut self, request: protocol::File, directory: &Path) -> Reply {
        self.perform(request, directory).unwrap_or_else(|error| {
            // The protocol's numbers are Linux's, as far as it has them.
            let number = match error.raw_os_error() {
                Some(libc::ENAMETOOLONG) => 91,
                Some(number @ (1 | 2 | 4 | 9 | 13 | 14 | 16 | 17 | 19..=24 | 27..=30)) => number,
                _ => 9999,
            };
            Reply::new(format_args!("F-1,{number:x}"))
        })
    }

    fn perform(&mut self, request: protocol::File, directory: &Path) -> io::Result<Reply> {
        use protocol::File as F;
        let number = |value: u64| Reply::new(format_args!("F{value:x}"));
        let data = |bytes: &[u8]| number(bytes.len() as u64).text(';').binary(bytes);
        let root = self.root.clone();
        let resolve = |path: PathBuf| {
            let path = directory.join(path);
            root.as_ref()
                .map_or(path.clone(), |root| root.join(path.strip_prefix("/").unwrap_or(&path)))
        };
        match request {
            F::Open { path, flags, mode } => {
                return self.open(&directory.join(path), flags, mode).map(u64::from).map(number);
            }
            F::Read { file, length, offset } => {
                let mut buffer = vec![0; length.min(PACKET_SIZE)];
                let length = self.file(file)?.read_at(&mut buffer, offset)?;
                return Ok(data(&buffer[..length]));
            }
            F::Write { file, offset, bytes } => {
                return Ok(number(self.file(file)?.write_at(&bytes, offset)? as u64));
            }
            F::StatusOfOpen(file) => return Ok(data(&status(&self.file(file)?.metadata()?))),
            F::Status { path, follow_links } => {
                let read = if follow_links { fs::metadata } else { fs::symlink_metadata };
                return Ok(data(&status(&read(resolve(path))?)));
            }
            F::Size(path) => return Ok(number(fs::metadata(resolve(path))?.len())),
            F::Mode(path) => {
                return Ok(number((fs::metadata(resolve(path))?.mode() & 0o7777).into()));
            }
            F::Exists(path) => {
                return Ok(Reply::new(if resolve(path).exists() { "F,1" } else { "F,0" }));
            }
            F::ReadLink(path) => return Ok(data(bytes(&fs::read_link(resolve(path))?))),
            F::ViewOf(pid) => self.root = pid.and_then(foreign_root),
            F::Close(file) => drop(self.open.remove(&file).ok_or(Errno::BADF)?),
            F::Symlink { target, link } => std::os::unix::fs::symlink(target, resolve(link))?,
            F::Unlink(path) => fs::remove_file(resolve(path))?,
            F::MakeDirectory(path, mode) => {
                fs::DirBuilder::new().recursive(true).mode(mode).create(resolve(path))?;
            }
            F::SetMode(path, mode) => {
                fs::set_permissions(resolve(path), Permissions::from_mode(mode))?
            }
        }
        Ok(number(0))
    }

    fn file(&self, number: u32) -> io::Result<&File> {
        Ok(self.open.get(&number).ok_or(Errno::BADF)?)
    }

    fn open(&mut self, path: &Path, flags: u32, mode: u32) -> io::Result<u32> {
        let free = (3..MOST_OPEN_FILES).find(|number| !self.open.contains_key(number));
        let number = free.ok_or(Errno::MFILE)?;
        // Opening a FIFO must not stall the server.
        let always = OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let flags =
            FLAGS.iter().filter(|(bit, _)| flags & bit != 0).fold(always, |all, it| all | it.1);
        let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { mode } else { 0 });
        let file = match &self.root {
            // An absolute symbolic link must not lead back out to the server's own files.
            Some(root) => {
                rustix::fs::openat2(File::open(root)?, path, flags, mode, ResolveFlags::IN_ROOT)?
            }
            None => match rustix::fs::open(path, flags, mode) {
                // A new build replaces a program that is still running, as `install` would.
                Err(Errno::TXTBSY) if flags.contains(OFlags::CREATE | OFlags::TRUNC) => {
                    fs::remove_file(path)?;
                    rustix::fs::open(path, flags, mode)?
                }
                opened => opened?,
            },
        };
        self.open.insert(number, file.into());
        Ok(number)
    }
}

fn foreign_root(pid: Pid) -> Option<PathBuf> {
    let theirs = fs::read_link(procfs::path(pid.leader(), "ns/mnt")).ok()?;
    (fs::read_link("/proc/self/ns/mnt").ok()? != theirs).then(|| procfs::path(pid.leader(), "root"))
}

/// The protocol's `struct stat`, which is big-endian and mostly 32 bits wide.
fn status(file: &Metadata) -> Vec<u8> {
    let narrow = |value: u64| (value as u32).to_be_bytes();
    let (mode, user, group) = (file.mode().into(), file.uid().into(), file.gid().into());
    let identity = [file.dev(), file.ino(), mode, file.nlink(), user, group, file.rdev()];
    let sizes = [file.size(), file.blksize(), file.blocks()].map(u64::to_be_bytes);
    let times = [file.atime(), file.mtime(), file.ctime()].map(i64::cast_unsigned).map(narrow);
    [identity.map(narrow).as_flattened(), sizes.as_flattened(), times.as_flattened()].concat()
}
