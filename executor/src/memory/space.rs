//! This process's address space: where it is free, and reserving some.

use std::ffi::c_void;
use std::ops::Range;
use std::{fs, io, mem};

use jitscope_debug_object::maps;
use rustix::mm::{self, MapFlags, ProtFlags};

/// The kernel maps nothing below this, by default.
const LOWEST_ADDRESS: u64 = 0x10000;

pub(super) fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

pub(super) fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// Reserves address space, and keeps it if `suits` likes where it starts.
pub(super) fn reserve(
    at: Option<u64>,
    size: u64,
    suits: impl FnOnce(u64) -> bool,
) -> io::Result<Option<u64>> {
    let mut flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    flags.set(MapFlags::FIXED_NOREPLACE, at.is_some());
    let hint = pointer(at.unwrap_or(0));
    // SAFETY: without MAP_FIXED, mmap replaces nothing.
    let start = unsafe { mm::mmap_anonymous(hint, size as usize, ProtFlags::empty(), flags)? };
    let address = start.expose_provenance() as u64;
    if suits(address) {
        return Ok(Some(address));
    }
    // SAFETY: this is the mapping that was just made, and nobody else knows of it.
    unsafe { mm::munmap(start, size as usize)? };
    Ok(None)
}

/// The unmapped ranges of this process, except the one that the stack grows into.
pub(super) fn gaps() -> Vec<Range<u64>> {
    let text = fs::read("/proc/self/maps").unwrap_or_default();
    let mut previous_end = LOWEST_ADDRESS;
    maps::lines(&text)
        .take_while(|line| line.name != b"[stack]")
        .map(|line| mem::replace(&mut previous_end, line.range.end.0)..line.range.start.0)
        .collect()
}
