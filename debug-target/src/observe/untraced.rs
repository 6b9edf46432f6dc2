//! The programs that do not work under a tracer, and so are let go with all their descendants.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, elf};

use crate::ids::Pid;
use crate::procfs;

/// The dynamic symbols of debuggers, and of programs whose sanitizer traces them to find leaks.
const TRACING: [&[u8]; 3] = [b"ptrace", b"__asan_init", b"__lsan_init"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    /// A thread can have only one tracer.
    Traces,
    /// The kernel has withheld its privileges, because its tracer has none.
    Privileged,
}

/// The answer for each file, by its device, inode and time of change.
#[derive(Default)]
pub(super) struct Untraced(HashMap<(u64, u64, i64, i64), Option<Reason>>);

impl Untraced {
    pub(super) fn reason(&mut self, pid: Pid) -> Option<Reason> {
        let path = procfs::path(pid.leader(), "exe");
        let file = fs::metadata(&path).ok()?;
        *self.0.entry((file.dev(), file.ino(), file.ctime(), file.ctime_nsec())).or_insert_with(|| {
            let has_capabilities = || rustix::fs::getxattr(&path, "security.capability", &mut [0; 0]).is_ok();
            let is_privileged = file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || has_capabilities();
            if is_privileged && !rustix::process::geteuid().is_root() {
                Some(Reason::Privileged)
            } else {
                traces(&path)?.then_some(Reason::Traces)
            }
        })
    }
}

fn traces(program: &Path) -> Option<bool> {
    let data = &ReadCache::new(File::open(program).ok()?);
    let sections = elf::FileHeader64::<LE>::parse(data).ok()?.sections(LE, data).ok()?;
    let names = sections.section_by_name(LE, b".dynstr")?.1.data(LE, data).ok()?;
    Some(names.split(|&byte| byte == 0).any(|name| TRACING.contains(&name)))
}
