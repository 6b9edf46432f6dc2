//! Memory that no link owns, and that may be unmapped at any moment.
//!
//! Only the kernel touches such an address, so a bad one is an error and no crash.

use std::ffi::{CStr, c_long};
use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use jitscope_debug_object::maps;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use super::space::{page_size, pointer};
use crate::native::Trust;

pub(crate) fn read(address: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append(&mut bytes, address, length).map(|()| bytes)
}

/// The bytes before the first zero, or the first `limit` if there are more.
pub(crate) fn read_string(address: u64, limit: usize) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() < limit {
        // The page after the string's last need not be there.
        let (start, next) = (text.len(), address.wrapping_add(text.len() as u64));
        let rest_of_page = (page_size() - next % page_size()) as usize;
        append(&mut text, next, rest_of_page.min(limit - start))?;
        if let Ok(rest) = CStr::from_bytes_until_nul(&text[start..]) {
            text.truncate(start + rest.count_bytes());
            break;
        }
    }
    Ok(text)
}

/// Writes all of `bytes` or none, unless the program changes its mappings meanwhile.
pub(crate) fn write(_: Trust, address: u64, bytes: &[u8]) -> io::Result<()> {
    if address % page_size() + bytes.len() as u64 > page_size() {
        check_writable(address, bytes.len() as u64)?;
    }
    // SAFETY: by the `Trust`, the controller may change these bytes.
    unsafe { copy(bytes.as_ptr().expose_provenance() as u64, address, bytes.len() as u64) }
}

pub(crate) fn check_writable(address: u64, length: u64) -> io::Result<()> {
    let (text, mut reached) = (fs::read("/proc/thread-self/maps")?, address);
    for line in maps::lines(&text).filter(|line| line.permissions.contains('w')) {
        if (line.range.start.0..line.range.end.0).contains(&reached) {
            reached = line.range.end.0;
        }
    }
    if reached - address >= length { Ok(()) } else { Err(Errno::FAULT.into()) }
}

fn append(bytes: &mut Vec<u8>, address: u64, length: usize) -> io::Result<()> {
    bytes.try_reserve(length)?;
    // SAFETY: the vector has room for that many more, and all of them are written.
    unsafe {
        let end = bytes.as_mut_ptr().add(bytes.len());
        copy(address, end.expose_provenance() as u64, length as u64)?;
        bytes.set_len(bytes.len() + length);
    }
    Ok(())
}

/// None of this goes through libc's wrappers, in whose place a sanitizer would judge the addresses.
///
/// # Safety
///
/// Whatever is mapped at `to` may be overwritten.
unsafe fn copy(from: u64, to: u64, length: u64) -> io::Result<()> {
    let [source, destination] =
        [from, to].map(|start| libc::iovec { iov_base: pointer(start), iov_len: length as usize });
    // The main thread may have exited, and its id then has no memory.
    let this = c_long::from(rustix::thread::gettid().as_raw_pid());
    // SAFETY: the kernel checks both addresses, and the caller answers for `to`.
    let copied = count(unsafe {
        libc::syscall(libc::SYS_process_vm_readv, this, &destination, 1u64, &source, 1u64, 0u64)
    });
    match copied {
        Ok(copied) if copied == length => Ok(()),
        Ok(_) => Err(Errno::FAULT.into()),
        // An emulator lacks the call, and a container may forbid it.
        // SAFETY: as above.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => unsafe {
            copy_through_pipe(from, to, length)
        },
        Err(error) => Err(error),
    }
}

/// # Safety
///
/// As for [`copy`].
unsafe fn copy_through_pipe(from: u64, to: u64, length: u64) -> io::Result<()> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    let transfer = |call, end: &OwnedFd, address: u64, length: u64| {
        // SAFETY: the kernel checks the address, and the caller answers for `to`.
        count(unsafe { libc::syscall(call, c_long::from(end.as_raw_fd()), address, length) })
    };
    let (mut sent, mut taken) = (0, 0);
    while taken < length {
        if taken == sent {
            sent += transfer(libc::SYS_write, &writer, from + sent, length - sent)?;
        }
        taken += transfer(libc::SYS_read, &reader, to + taken, sent - taken)?;
    }
    Ok(())
}

fn count(result: c_long) -> io::Result<u64> {
    u64::try_from(result).map_err(|_| io::Error::last_os_error())
}
