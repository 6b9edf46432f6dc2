//! The calls into Linux that the standard library lacks.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{io, ptr};

use crate::Address;

fn clock(id: libc::clockid_t) -> Duration {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(id, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Nanoseconds on the clock that `perf record -k mono` uses.
pub(crate) fn timestamp() -> u64 {
    clock(libc::CLOCK_MONOTONIC).as_nanos() as u64
}

/// A time shortly before this process started.
pub(crate) fn process_start() -> Option<SystemTime> {
    // The start is field 22, in hundredths of a second since boot. Field 2 ends with `)`.
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks: u64 = status.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let age = clock(libc::CLOCK_BOOTTIME).checked_sub(Duration::from_millis(ticks * 10))?;
    // The times of files come from a coarser clock, which lags.
    SystemTime::now().checked_sub(age + Duration::from_millis(20))
}

pub(crate) fn page_size() -> u64 {
    // SAFETY: it only reads a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub(crate) fn user() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

pub(crate) fn thread() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Maps `file` as executable, for good: a perf that attaches later looks for it among the mappings.
pub(crate) fn announce(file: &File) -> io::Result<()> {
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the kernel picks a free address, and nothing touches the mapping.
    match unsafe {
        libc::mmap(ptr::null_mut(), 1, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0)
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// The path by which the dynamic loader, and so a debugger, knows the file that holds `address`.
pub(crate) fn loaded_path(address: Address) -> Option<PathBuf> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: any address may be asked about, and success fills in `info` with a C string.
    let path = unsafe {
        let is_known = libc::dladdr(address.0 as *const _, info.as_mut_ptr()) != 0;
        is_known.then(|| CStr::from_ptr(info.assume_init().dli_fname))?
    };
    Some(OsStr::from_bytes(path.to_bytes()).into())
}

/// This process's memory, read through the kernel, so that a wrong address cannot crash.
///
/// A system call reads what is readable. The file reads even pages that are only executable, but
/// belongs to root once the process has changed its user or is otherwise not dumpable.
pub(crate) struct OwnMemory(OnceCell<Option<File>>);

impl OwnMemory {
    /// Do not keep it between calls into this crate: the host may close any descriptor.
    pub(crate) fn open() -> Self {
        Self(OnceCell::new())
    }

    /// Returns how much of `buffer` could be filled.
    pub(crate) fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        let to = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let from = libc::iovec { iov_base: address.0 as *mut _, iov_len: buffer.len() };
        // SAFETY: `to` is writable, and the kernel checks `from`.
        let length = unsafe { libc::process_vm_readv(thread().cast_signed(), &to, 1, &from, 1, 0) }
            .max(0) as usize;
        if length == buffer.len() {
            return length;
        }
        let file = self.0.get_or_init(|| File::open("/proc/self/mem").ok());
        file.as_ref().and_then(|file| file.read_at(buffer, address.0).ok()).unwrap_or(length)
    }
}
