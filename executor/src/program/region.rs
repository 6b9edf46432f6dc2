//! Memory that this side writes while the loader, on any thread, reads it without a lock.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use object::{Pod, bytes_of, bytes_of_slice, pod};
use rustix::mm::{self, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

use crate::memory::{page_size, pointer};
use crate::native::Trust;

const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Part of a range that stays writable for good. Nothing else has the same part.
pub(super) struct MappedRegion(Range<u64>);

impl MappedRegion {
    /// Puts zeroes in the place of `range`, which the caller has reserved or had the loader map,
    /// and `head` at its start. No reader sees it without the head.
    pub(super) fn over(_: Trust, range: Range<u64>, head: &[u8]) -> io::Result<Self> {
        let size = (range.end - range.start) as usize;
        // SAFETY: the new mapping is nobody else's, and it replaces only the caller's.
        unsafe {
            let new = mm::mmap_anonymous(std::ptr::null_mut(), size, READ_WRITE, PRIVATE)?;
            new.cast::<u8>().copy_from(head.as_ptr(), head.len().min(size));
            mm::mremap_fixed(new, size, size, MremapFlags::MAYMOVE, pointer(range.start))?;
        }
        Ok(Self(range))
    }

    /// Splits off the first `size` bytes.
    pub(super) fn take(&mut self, size: u64) -> Self {
        let start = self.0.start;
        self.0.start = (start + size).min(self.0.end);
        Self(start..self.0.start)
    }

    pub(super) fn start(&self) -> u64 {
        self.0.start
    }

    pub(super) fn size(&self) -> u64 {
        self.0.end - self.0.start
    }

    fn at<T>(&self, offset: u64, size: usize) -> *mut T {
        assert!(offset + size as u64 <= self.size(), "the size is checked before it is used");
        pointer(self.0.start + offset).cast()
    }

    pub(super) fn bytes(&self, offset: u64, size: usize) -> &[u8] {
        // SAFETY: the range was checked, and writing takes `&mut self`.
        unsafe { std::slice::from_raw_parts(self.at(offset, size), size) }
    }

    /// The element of an array that fills the region.
    pub(super) fn item<T: Pod + Default>(&self, index: u32) -> T {
        let bytes = self.bytes(u64::from(index) * size_of::<T>() as u64, size_of::<T>());
        pod::from_bytes(bytes).map_or_else(|()| T::default(), |(item, _)| *item)
    }

    /// For bytes that nothing leads a reader to yet.
    pub(super) fn write<T: Pod>(&mut self, offset: u64, items: &[T]) {
        let bytes = bytes_of_slice(items);
        // SAFETY: the range was checked, and is not borrowed.
        unsafe { self.at::<u8>(offset, bytes.len()).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    /// Stores an aligned `value` of 4 or 8 bytes at once, after all that was written before.
    pub(super) fn publish<T: Pod>(&mut self, offset: u64, value: T) {
        let order = Ordering::Release;
        // SAFETY: the range was checked, and is aligned as the region's start is.
        unsafe {
            match *bytes_of(&value) {
                [a, b, c, d] => AtomicU32::from_ptr(self.at(offset, 4))
                    .store(u32::from_ne_bytes([a, b, c, d]), order),
                [a, b, c, d, e, f, g, h] => AtomicU64::from_ptr(self.at(offset, 8))
                    .store(u64::from_ne_bytes([a, b, c, d, e, f, g, h]), order),
                _ => unreachable!("no atomic has that size"),
            }
        }
    }
}

/// Gives up address space that the caller has reserved and never used.
pub(super) fn unreserve(_: Trust, range: Range<u64>) -> io::Result<()> {
    // SAFETY: nothing points there.
    Ok(unsafe { mm::munmap(pointer(range.start), (range.end - range.start) as usize) }?)
}

/// Puts a reservation in the place of `range`, which the loader has mapped for the caller.
pub(super) fn reserve_over(_: Trust, range: Range<u64>) -> io::Result<()> {
    let (start, size) = (pointer(range.start), (range.end - range.start) as usize);
    // SAFETY: this replaces only the caller's mapping, which nothing has used.
    unsafe { mm::mmap_anonymous(start, size, ProtFlags::empty(), PRIVATE | MapFlags::FIXED)? };
    Ok(())
}

/// Makes the whole pages in `gap`, between two links' variables, read as zeroes.
pub(super) fn open_gap(gap: Range<u64>) {
    let (start, end) = (gap.start.next_multiple_of(page_size()), gap.end - gap.end % page_size());
    if start < end {
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: this takes nothing from anyone. It fails only at the limit on mappings.
        let _ = unsafe { mm::mprotect(pointer(start), (end - start) as usize, access) };
    }
}
