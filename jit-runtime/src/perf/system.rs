//! The system calls behind perf's files that the standard library lacks.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::time::{Duration, SystemTime};
use std::{io, ptr};

fn clock(id: libc::clockid_t) -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(id, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Nanoseconds on the clock that `perf record -k mono` uses.
pub(super) fn timestamp() -> u64 {
    clock(libc::CLOCK_MONOTONIC).as_nanos() as u64
}

/// A time shortly before this process started.
pub(super) fn process_start() -> Option<SystemTime> {
    // The start is field 22, in hundredths of a second since boot. Field 2 ends with `)`.
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks: u64 = status.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let age = clock(libc::CLOCK_BOOTTIME).checked_sub(Duration::from_millis(ticks * 10))?;
    // The times of files come from a coarser clock, which lags.
    SystemTime::now().checked_sub(age + Duration::from_millis(20))
}

pub(super) fn user() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

pub(super) fn thread() -> u32 {
    // SAFETY: it takes nothing and cannot fail.
    unsafe { libc::gettid() as u32 }
}

/// Maps `file` as executable, for good: a perf that attaches later looks for it among the mappings.
pub(super) fn announce(file: &File) -> io::Result<()> {
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the kernel picks a free address, and nothing touches the mapping.
    match unsafe {
        libc::mmap(ptr::null_mut(), 1, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0)
    } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
