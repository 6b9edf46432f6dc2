//! The perf map: one line of `START SIZE NAME` for each function.
//!
//! Its path is fixed, so every engine in the process shares it. Each must append, in whole lines.

use std::fmt::Write as _;
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use jitscope_debug_object::Symbolizer;

use super::kept_file::KeptFile;
use crate::Error;
use crate::system::linux;

pub(super) struct Map(KeptFile);

impl Map {
    pub(super) fn open(process: u32) -> Result<Self, Error> {
        let path = format!("/tmp/perf-{process}.map");
        Self::open_at(&path).map_err(Error::file(&path))
    }

    fn open_at(path: &str) -> io::Result<Self> {
        // Anyone can put a link or a pipe at a predictable path in /tmp.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file =
            File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.nlink() != 1 || metadata.uid() != linux::user() {
            return Err(io::Error::other("it is not a plain file of this user's; remove it"));
        }
        // An earlier process with the same id left it.
        if linux::process_start()
            .is_some_and(|start| metadata.modified().is_ok_and(|at| at < start))
        {
            file.set_len(0)?;
        }
        KeptFile::new(&file, path.as_ref()).map(Self)
    }

    pub(super) fn report(&mut self, code: &Symbolizer) -> io::Result<()> {
        let mut lines = String::new();
        for function in code.functions() {
            let (start, end) = (function.range.start.0, function.range.end.0);
            let name = function.name.replace(char::is_control, " ");
            writeln!(lines, "{start:x} {:x} {name}", end - start).map_err(io::Error::other)?;
        }
        self.0.append(lines.as_bytes())
    }
}
