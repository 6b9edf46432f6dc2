//! Writing to pages that other links are running from, without making them writable.
//!
//! The kernel does it through `/proc`, as it plants a debugger's breakpoint. The page stays private
//! and keeps its protection, so the neighbours, their breakpoints and a forked child notice nothing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::{mem, ptr};

use once_cell::sync::Lazy;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::arch;

/// How far forced writes can be relied on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    /// There is no `/proc`, the process is not dumpable, or the kernel forbids them.
    None,
    /// An emulator goes on running its translation of the old code.
    Constants,
    Code,
}

/// This process's memory. It is never kept: after a `fork` it would still be the parent's.
pub(super) struct Forced(File);

impl Forced {
    pub(super) fn open() -> io::Result<Self> {
        // `/proc/self` has no memory once the main thread has exited.
        File::options().write(true).open("/proc/thread-self/mem").map(Self)
    }

    /// # Safety
    ///
    /// The bytes at `address` must be the caller's alone.
    pub(super) unsafe fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address)
    }
}

/// The answer for now: a process that changes its user loses the file.
pub(super) fn support() -> Support {
    static TRIED: Lazy<Support> = Lazy::new(|| try_out().unwrap_or(Support::None));
    if Forced::open().is_ok() { *TRIED } else { Support::None }
}

/// Writes one function over another that has run, and sees which runs next.
fn try_out() -> io::Result<Support> {
    let (memory, size) = (Forced::open()?, size_of_val(&arch::returning(0)));
    let protection = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: without MAP_FIXED, mmap replaces nothing.
    let page = unsafe { mm::mmap_anonymous(ptr::null_mut(), size, protection, MapFlags::PRIVATE)? };
    let address = page.expose_provenance() as u64;
    // SAFETY: the page is this function's, and is called only once it holds a whole function.
    let run = |value| unsafe {
        memory.write(address, &arch::returning(value))?;
        arch::publish_code(address..address + size as u64);
        io::Result::Ok(mem::transmute::<*mut _, extern "C" fn() -> u8>(page)())
    };
    let latest = run(1).and_then(|_| run(2));
    // SAFETY: nobody else knows of the page.
    unsafe { mm::munmap(page, size)? };
    Ok(if latest? == 2 { Support::Code } else { Support::Constants })
}
