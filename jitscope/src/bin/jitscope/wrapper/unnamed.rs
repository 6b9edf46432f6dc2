//! Files and sockets that have no name. The debugger inherits them and opens them through `/proc`,
//! which only their owner can do, and they cannot be left behind.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};

/// A listening socket, and a handle on the file that it was bound to.
pub(crate) struct UnnamedSocket {
    pub(super) listener: UnixListener,
    pub(super) handle: OwnedFd,
}

impl UnnamedSocket {
    pub(crate) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("jitscope-").tempdir()?;
        // By this route the path fits in a socket address however long the folder's is.
        let opened = File::open(folder.path())?;
        let path = format!("{}/socket", own_path(opened.as_raw_fd()));
        let listener = UnixListener::bind(&path)?;
        let handle = rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { listener, handle })
    }

    /// The connection waits until the listener's heir accepts it.
    pub(crate) fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(own_path(self.handle.as_raw_fd()))
    }

    /// By which other processes can connect, for as long as this one holds the handle.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd())
    }
}

/// Leaves a descriptor open for the next program that is started, and returns its number.
pub(super) fn hand_down(descriptor: impl AsFd + IntoRawFd) -> io::Result<RawFd> {
    fcntl_setfd(&descriptor, FdFlags::empty())?;
    Ok(descriptor.into_raw_fd())
}

pub(super) fn unnamed_file() -> io::Result<File> {
    Ok(memfd_create("jitscope", MemfdFlags::CLOEXEC)?.into())
}

/// The path by which a process opens a descriptor of its own.
pub(super) fn own_path(descriptor: RawFd) -> String {
    format!("/proc/self/fd/{descriptor}")
}

/// A line of Python that runs the file at `path` in a namespace of its own.
pub(super) fn python_to_run(path: &str) -> String {
    let text = format!("__import__('pathlib').Path('{path}').read_bytes()");
    format!("exec(compile({text}, 'jitscope', 'exec'), {{}})")
}
