//! What an executor's process starts with.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::PathBuf;

/// A stream that is absent is this process's own.
#[derive(Debug, Default)]
pub(super) struct ProcessSetup {
    pub(super) directory: Option<PathBuf>,
    pub(super) environment: Vec<(OsString, OsString)>,
    pub(super) stdin: Option<OwnedFd>,
    pub(super) stdout: Option<OwnedFd>,
    pub(super) stderr: Option<OwnedFd>,
}

impl ProcessSetup {
    /// Standard input, output and error.
    pub(super) fn take_streams(&mut self) -> io::Result<[File; 3]> {
        let stream = |chosen: &mut Option<OwnedFd>, own: BorrowedFd<'_>| match chosen.take() {
            Some(chosen) => Ok(File::from(chosen)),
            // A C host may have closed its own.
            None => own
                .try_clone_to_owned()
                .map(File::from)
                .or_else(|_| File::options().read(true).write(true).open("/dev/null")),
        };
        Ok([
            stream(&mut self.stdin, rustix::stdio::stdin())?,
            stream(&mut self.stdout, rustix::stdio::stdout())?,
            stream(&mut self.stderr, rustix::stdio::stderr())?,
        ])
    }
}
