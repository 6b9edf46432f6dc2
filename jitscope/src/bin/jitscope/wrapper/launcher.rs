//! The one way in which a debugger is started, whether it replaces this process or is its child.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixListener;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

use super::unnamed::{UnnamedSocket, own_path, unnamed_file};

/// How long a debugger waits for a program to be linked again, in seconds.
pub(super) const RELINK_TIMEOUT: u32 = 600;

/// A debugger's command line, and the descriptors that it names.
pub(super) struct Launcher {
    pub(super) command: Command,
    /// Close-on-exec until the start, so that no other child gets them.
    inherited: Vec<OwnedFd>,
}

impl Launcher {
    /// For the program that the environment `variable` names, or else the `default`.
    pub(super) fn new(variable: &str, default: impl FnOnce() -> OsString) -> Self {
        let named = std::env::var_os(variable).filter(|name| !name.is_empty());
        Self { command: Command::new(named.unwrap_or_else(default)), inherited: Vec::new() }
    }

    /// Gives the debugger `descriptor`, and returns its number.
    pub(super) fn inherit(&mut self, descriptor: impl Into<OwnedFd>) -> RawFd {
        self.inherited.push_mut(descriptor.into()).as_raw_fd()
    }

    /// Gives the debugger a file, whose contents may depend on its descriptor, and returns its path.
    pub(super) fn file<T: AsRef<[u8]>>(
        &mut self,
        contents: impl FnOnce(RawFd) -> T,
    ) -> io::Result<String> {
        let mut file = unnamed_file()?;
        file.write_all(contents(file.as_raw_fd()).as_ref())?;
        Ok(own_path(self.inherit(file)))
    }

    /// A new socket, and the path at which the debugger can connect to it.
    pub(super) fn socket(&mut self) -> io::Result<(UnixListener, String)> {
        let UnnamedSocket { listener, handle } = UnnamedSocket::new()?;
        Ok((listener, own_path(self.inherit(handle))))
    }

    /// Has `start` spawn or execute the debugger.
    pub(super) fn start<T>(
        mut self,
        start: impl FnOnce(&mut Command) -> io::Result<T>,
    ) -> anyhow::Result<T> {
        self.inherited.iter().try_for_each(|it| fcntl_setfd(it, FdFlags::empty()))?;
        start(&mut self.command).map_err(|cause| self.cannot_start(cause))
    }

    pub(super) fn cannot_start(&self, cause: io::Error) -> anyhow::Error {
        let name = self.command.get_program().display();
        let advice = "install it, or name it in JITSCOPE_GDB, JITSCOPE_LLDB or JITSCOPE_LLDB_DAP";
        anyhow::anyhow!("cannot start {name}: {cause}; {advice}")
    }
}
