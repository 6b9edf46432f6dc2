//! Systems other than Linux.

use super::Stacks;
use crate::arch::PAGE_SIZE;
use crate::{Address, Error};

pub(crate) fn check_symbols(_: Address) -> Result<(), Error> {
    Err(Error::Unsupported("checking the program's symbols"))
}

pub(crate) fn stacks(_: &OwnMemory, _: Address) -> Stacks {
    Stacks::default()
}

/// This process's memory, read through the kernel, so that a wrong address cannot crash.
pub(crate) struct OwnMemory;

impl OwnMemory {
    pub(crate) fn open() -> Self {
        Self
    }

    /// Returns how much of `buffer` could be filled.
    pub(crate) fn read(&self, address: Address, mut buffer: &mut [u8]) -> usize {
        let mut next = address.0;
        loop {
            let length = buffer.len().min((PAGE_SIZE - next % PAGE_SIZE) as usize);
            let piece = buffer.split_off_mut(..length).unwrap_or_default();
            if piece.is_empty() || !copy(next as *const u8, piece) {
                return (next - address.0) as usize;
            }
            next += length as u64;
        }
    }
}

/// Copies from within one page, which any pipe has room for.
#[cfg(unix)]
fn copy(from: *const u8, to: &mut [u8]) -> bool {
    use std::io::Read;
    use std::os::fd::AsRawFd;

    let Ok((mut reader, writer)) = std::io::pipe() else { return false };
    // SAFETY: the kernel checks `from`.
    let written = unsafe { libc::write(writer.as_raw_fd(), from.cast(), to.len()) };
    written == to.len() as isize && reader.read_exact(to).is_ok()
}

#[cfg(windows)]
fn copy(from: *const u8, to: &mut [u8]) -> bool {
    const THIS_PROCESS: isize = -1;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn ReadProcessMemory(_: isize, _: *const u8, _: *mut u8, _: usize, _: *mut usize) -> i32;
    }
    // SAFETY: `to` is writable, and the kernel checks `from`.
    unsafe { ReadProcessMemory(THIS_PROCESS, from, to.as_mut_ptr(), to.len(), &mut 0) != 0 }
}

#[cfg(not(any(unix, windows)))]
fn copy(_: *const u8, _: &mut [u8]) -> bool {
    false
}
