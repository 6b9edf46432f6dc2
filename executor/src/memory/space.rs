//! This process's address space: where it is free, and reserving some.

use std::ffi::c_void;
use std::ops::Range;
use std::{fs, io, mem};

use jitscope_debug_object::maps;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::arch::REACH;

/// The kernel maps nothing below this, by default.
const LOWEST_ADDRESS: u64 = 0x10000;

pub(crate) fn page_size() -> u64 {
    rustix::param::page_size() as u64
}

pub(crate) fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// The addresses from which a displacement reaches each of some targets.
pub(crate) struct Window(Range<u64>);

impl Window {
    pub(crate) fn around(targets: &[u64]) -> Self {
        let start = targets.iter().max().map_or(0, |highest| highest.saturating_sub(REACH));
        let end = targets.iter().min().map_or(u64::MAX, |lowest| lowest.saturating_add(REACH));
        Self(start..end)
    }

    pub(crate) fn holds(&self, start: u64, size: u64) -> bool {
        self.0.start <= start && start + size <= self.0.end
    }

    /// Reserves `size` bytes with the first `inside` of them in the window, if it has such a gap.
    pub(crate) fn reserve(&self, size: u64, inside: u64) -> io::Result<Option<u64>> {
        // The kernel's own choice is next to the libraries, which is nearly always what is wanted.
        let start = reserve(None, size, |start| self.holds(start, inside))?;
        Ok(start.or_else(|| {
            let starts = gaps().into_iter().filter_map(|gap| {
                let start = gap.end.checked_sub(size)?.min(self.0.end.checked_sub(inside)?);
                let start = start - start % page_size();
                (start >= gap.start && self.holds(start, inside)).then_some(start)
            });
            starts.into_iter().find_map(|start| reserve(Some(start), size, |_| true).ok()?)
        }))
    }
}

/// Reserves address space, and keeps it if `suits` likes where it starts.
fn reserve(at: Option<u64>, size: u64, suits: impl FnOnce(u64) -> bool) -> io::Result<Option<u64>> {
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
fn gaps() -> Vec<Range<u64>> {
    let text = fs::read("/proc/self/maps").unwrap_or_default();
    let mut previous_end = LOWEST_ADDRESS;
    maps::lines(&text)
        .take_while(|line| line.name != b"[stack]")
        .map(|line| mem::replace(&mut previous_end, line.range.end.0)..line.range.start.0)
        .collect()
}
