//! A machine, and where its libraries are on this one.

use std::path::{self, Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use jitscope_debug_object::Machine;
use jitscope_linker::arch;
use jitscope_linker::input::Part;
use once_cell::sync::OnceCell;

use super::runtime::RuntimeArchive;
use super::search::Search;
use crate::error::{Result, SessionError};

/// What inputs are found for: a [`Session`](crate::Session)'s machine, and its sysroot if it has
/// one. See [`Input::library_for`](crate::Input::library_for).
#[derive(Clone, Copy)]
pub struct Platform(&'static PlatformData);

/// One is kept for each machine and sysroot that is ever used, so that sessions share its archives.
struct PlatformData {
    machine: Machine,
    sysroot: Option<PathBuf>,
    search: OnceCell<Search>,
    runtime_archives: OnceCell<Vec<RuntimeArchive>>,
}

impl Platform {
    /// This machine, with its own libraries.
    pub fn host() -> Self {
        Self::new(Machine::HOST, None)
    }

    pub(crate) fn new(machine: Machine, sysroot: Option<PathBuf>) -> Self {
        static KNOWN: Mutex<Vec<&PlatformData>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().find(|it| it.machine == machine && it.sysroot == sysroot);
        Self(found.copied().unwrap_or_else(|| {
            let (search, runtime_archives) = Default::default();
            let new =
                Box::leak(Box::new(PlatformData { machine, sysroot, search, runtime_archives }));
            known.push(new);
            new
        }))
    }

    /// The same machine, with the libraries under `folder`, as for `cc --sysroot`.
    pub fn with_sysroot(self, folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let found = fs::read_dir(folder).and_then(|_| path::absolute(folder));
        let found =
            found.map_err(|cause| SessionError::Sysroot { folder: folder.into(), cause })?;
        Ok(Self::new(self.machine(), Some(found)))
    }

    /// The CPU that objects must be compiled for.
    pub fn machine(self) -> Machine {
        self.0.machine
    }

    /// Where the machine's root folder is, if it has been given one.
    pub fn sysroot(self) -> Option<&'static Path> {
        self.0.sysroot.as_deref()
    }

    /// The machine as compilers name it: for clang's `--target`, and in front of a cross `-gcc`.
    pub fn triple(self) -> String {
        format!("{}-linux-gnu", self.cpu())
    }

    fn cpu(self) -> &'static str {
        arch::cpu(self.machine()).map_or("unknown", |cpu| cpu.triple_name())
    }

    pub(super) fn search(self) -> &'static Search {
        let new = || Search::new(self.cpu(), self.machine() == Machine::HOST, self.sysroot());
        self.0.search.get_or_init(new)
    }

    /// The archives that a native link adds unasked: the compiler's helpers, and the few functions
    /// such as `atexit` that libc wants a copy of in each module. A machine with no compiler has
    /// none, and then their symbols are undefined like any other.
    pub(crate) fn runtime_archives(self, undefined: &[&[u8]]) -> Vec<&'static Part> {
        if undefined.is_empty() {
            return Vec::new();
        }
        let archives = self.0.runtime_archives.get_or_init(|| {
            let paths = ["libgcc.a", "libc_nonshared.a"].map(|name| self.search().file(name, &[]));
            paths.into_iter().flatten().map(RuntimeArchive::new).collect()
        });
        // A member of one may need the other.
        let is_needed = archives.iter().any(|archive| archive.may_define(undefined));
        archives.iter().filter(|_| is_needed).flat_map(|it| it.parts(self.search())).collect()
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self::host()
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut platform = f.debug_struct("Platform");
        platform.field("machine", &self.machine()).field("sysroot", &self.sysroot()).finish()
    }
}
