//! A live process, read through `/proc`.
//!
//! `/proc/PID/mem` needs the right to trace a process but not the act, so the process is never
//! stopped, and may be under a debugger at the time.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Memory, ReadError, open_regular};

use super::ids::{Pid, Tid};
use super::procfs;
use super::procfs::Status;
use super::program::{FileMapping, Identity, MappingError, Program, auxiliary_value};
use crate::error::Error;

pub struct Process {
    pid: Pid,
    memory: File,
}

impl Process {
    /// The handle is to the current address space: open the process again after an exec.
    pub fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self { pid, memory: File::open(procfs::path(live_thread(pid), "mem"))? })
    }

    /// With a handle on its `mem` file that its tracer has opened.
    pub fn with_memory(pid: Pid, memory: File) -> Self {
        Self { pid, memory }
    }

    /// As [`open`](Self::open), with an error that says what stands in the way.
    pub fn open_or_explain(pid: Pid) -> Result<Self, Error> {
        Self::open(pid).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NoProcess(pid.0),
            io::ErrorKind::PermissionDenied if is_ours_but_hidden(pid) => Error::NotDumpable(pid.0),
            io::ErrorKind::PermissionDenied => Error::Denied(pid.0),
            _ if error.raw_os_error() == Some(libc::ESRCH) => Error::NoProcess(pid.0),
            _ => Error::Unreadable(format!("process {pid}: {error}")),
        })
    }

    /// False once the process has ended or executed another program.
    pub fn has_memory(&self) -> bool {
        // Nothing is mapped there, which is an error. With no address space, the file is empty.
        !matches!(self.memory.read_at(&mut [0], 0), Ok(0))
    }

    pub fn live_thread(&self) -> Tid {
        live_thread(self.pid)
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        procfs::path(self.live_thread(), file)
    }

    /// A link in `/proc` to a file that the process runs or holds open.
    fn link_to(&self, path: &Path) -> Option<PathBuf> {
        let folder = self.path("fd");
        let open = procfs::numbered_entries(&folder).map(|number| folder.join(number.to_string()));
        let mut links = [self.path("exe")].into_iter().chain(open);
        links.find(|link| link.read_link().is_ok_and(|target| target == path))
    }
}

/// A leader that has exited shows no memory or files, though the other threads live on.
fn live_thread(pid: Pid) -> Tid {
    let is_live = |&tid: &Tid| procfs::path(tid, "exe").read_link().is_ok();
    let leader = Some(pid.leader()).filter(is_live);
    leader.or_else(|| procfs::threads(pid).into_iter().find(is_live)).unwrap_or(pid.leader())
}

/// The kernel gives root the `/proc` files of a process that is not dumpable, and of a zombie.
fn is_ours_but_hidden(pid: Pid) -> bool {
    let user = rustix::process::geteuid().as_raw();
    let status = Status::read(pid.leader());
    status.is_ok_and(|it| it.number("Uid", 0) == Some(user) && !it.is_zombie())
        && fs::metadata(procfs::path(pid.leader(), "mem")).is_ok_and(|it| it.uid() != user)
}

fn of_files(all: Vec<procfs::Mapping>) -> Vec<FileMapping> {
    let files = all.into_iter().filter(|mapping| mapping.name.is_absolute());
    files
        .map(|it| FileMapping { range: it.start..it.end, offset: it.offset, path: it.name })
        .collect()
}

impl Memory for Process {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.memory.read(address, buffer)
    }
}

impl Program for Process {
    fn machine(&self) -> Machine {
        Machine::HOST
    }

    fn identity(&self) -> io::Result<Identity> {
        let status = Status::read(self.pid.leader())?;
        Ok(Identity {
            pid: status.own_id().unwrap_or(self.pid),
            users: (0..4).filter_map(|column| status.number("Uid", column)).collect(),
            started: procfs::start_time(self.pid),
            forked_from: procfs::forked_from(self.pid),
        })
    }

    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError> {
        Ok(of_files(procfs::mappings(self.live_thread())?))
    }

    fn mappings_through(&self, address: Address) -> Result<Vec<FileMapping>, ReadError> {
        Ok(of_files(procfs::mappings_through(self.live_thread(), address)?))
    }

    fn anonymous_code(&self) -> Vec<Range<Address>> {
        let all = procfs::mappings(self.live_thread()).unwrap_or_default().into_iter();
        let code = all.filter(|it| it.permissions == "rx" && it.name.as_os_str().is_empty());
        code.map(|mapping| mapping.start..mapping.end).collect()
    }

    fn vdso(&self) -> Option<Address> {
        auxiliary_value(&fs::read(self.path("auxv")).ok()?, libc::AT_SYSINFO_EHDR)
    }

    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError> {
        // `map_files` reaches every file, but only for a privileged reader.
        let (start, end) = (mapping.range.start.0, mapping.range.end.0);
        let exact = self.path(&format!("map_files/{start:x}-{end:x}"));
        match open_regular(&exact).or_else(|_| self.open(&mapping.path)) {
            Err(_) if mapping.is_deleted() => Ok(open_regular(
                &self.link_to(&mapping.path).ok_or(ReadError::other(MappingError::OnlyMapped))?,
            )?),
            opened => Ok(opened?),
        }
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Some(procfs::resolve(self.live_thread(), path))
    }
}
