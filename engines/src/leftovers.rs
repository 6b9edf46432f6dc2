//! The files that an engine makes because of our switches. They are removed when this is dropped.

use std::fs::File;
use std::io;
use std::path::Path;

use jitscope_inspect::process::{Pid, procfs};
use rustix::fs::{AtFlags, unlinkat};
use tempfile::TempDir;

#[derive(Default)]
pub(crate) struct Leftovers {
    /// Each folder is kept open, since the process may see another at its path than we do. `PID` in a
    /// name stands for the id of a process.
    files: Vec<(File, &'static str)>,
    /// The process and its children, which may inherit its switches, by the ids that they know.
    makers: Vec<Pid>,
    folder: Option<TempDir>,
}

impl Leftovers {
    /// A temporary folder, which is made when it is first asked for.
    pub(crate) fn folder(&mut self) -> io::Result<&Path> {
        let folder = self.folder.take().map_or_else(|| TempDir::with_prefix("jitscope-"), Ok)?;
        Ok(self.folder.insert(folder).path())
    }

    pub(crate) fn expect(&mut self, pid: Pid, paths: &[&'static str]) {
        self.expect_of(pid);
        for path in paths {
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            let folder = File::open(procfs::resolve(pid.leader(), folder.as_ref()));
            self.files.extend(folder.map(|folder| (folder, name)));
        }
    }

    pub(crate) fn expect_of(&mut self, pid: Pid) {
        self.makers.push(procfs::own_id(pid));
    }

    pub(crate) fn has_files(&self) -> bool {
        !self.files.is_empty()
    }

    /// Leaves them all in place.
    pub(crate) fn keep(mut self) {
        self.files.clear();
        self.folder.take().map(TempDir::keep);
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for (folder, name) in &self.files {
            for pid in &self.makers {
                // Most children never make one.
                let _ = unlinkat(folder, name.replace("PID", &pid.to_string()), AtFlags::empty());
            }
        }
    }
}
