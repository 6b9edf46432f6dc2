//! A live process, read through `/proc`.
//!
//! `/proc/PID/mem` needs the right to trace a process but not the act, so the process is never
//! stopped, and may be under a debugger at the time.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::ids::{Address, Pid, Tid};
use crate::memory::{Mapping, Memory, Program, open_regular};
use crate::procfs;
use crate::read_error::ReadError;

pub struct Process {
    pid: Pid,
    memory: File,
}

impl Process {
    /// The handle is to the current address space: open the process again after an exec.
    pub fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, memory: File::open(procfs::path(live_thread(pid), "mem"))? })
    }

    fn path(&self, file: &str) -> PathBuf {
        procfs::path(live_thread(self.pid), file)
    }
}

/// A leader that has exited shows no memory or files, though the other threads live on.
fn live_thread(pid: Pid) -> Tid {
    let is_live = |&tid: &Tid| procfs::path(tid, "exe").read_link().is_ok();
    let leader = Some(pid.leader()).filter(is_live);
    leader.or_else(|| procfs::threads(pid).into_iter().find(is_live)).unwrap_or(pid.leader())
}

impl Memory for Process {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.memory.read(address, buffer)
    }
}

impl Program for Process {
    fn mappings(&self) -> Result<Vec<Mapping>, ReadError> {
        let all = procfs::mappings(live_thread(self.pid))?.into_iter();
        let files = all.filter(|mapping| mapping.name.is_absolute());
        Ok(files
            .map(|it| Mapping { range: it.start..it.end, offset: it.offset, path: it.name })
            .collect())
    }

    fn open_mapped(&self, mapping: &Mapping) -> Result<File, ReadError> {
        // `map_files` reaches deleted files too, but only for a privileged reader.
        let (start, end) = (mapping.range.start.0, mapping.range.end.0);
        let exact = self.path(&format!("map_files/{start:x}-{end:x}"));
        Ok(open_regular(&exact).or_else(|_| self.open(&mapping.path))?)
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(&match path.strip_prefix("/") {
            Ok(absolute) => self.path("root").join(absolute),
            Err(_) => self.path("cwd").join(path),
        })
    }
}
