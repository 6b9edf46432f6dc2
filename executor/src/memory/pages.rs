//! The system calls behind a link's memory, and every access to it.
//!
//! Pages are private, because gdb cannot put a breakpoint in a shared mapping. They are writable
//! while they are filled and get their final protection afterwards, so none is ever writable and
//! executable at once.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use jitscope_rpc_schema::{ExecutorAddr, Extent, Segment, Segments};
use rustix::mm::{self, Advice, MprotectFlags};

use super::slab::{self, Ranges, SlabId};
use super::space::{page_size, pointer};
use crate::arch::{self, REACH};
use crate::error::RequestError;

/// The most that a segment may take or be aligned to. It keeps sums of sizes from overflowing.
const SEGMENT_LIMIT: u64 = 1 << 40;

/// Pages that belong to one link and hold nothing yet.
pub(crate) struct Reservation {
    slab: SlabId,
    ranges: Ranges,
}

impl Reservation {
    pub(crate) fn new(extents: &Segments<Extent>, near: &[u64]) -> Result<Self, RequestError> {
        let (slab, ranges) =
            slab::take(&Self::in_pages(extents)?, near).map_err(|source| RequestError::Memory {
                size: Segment::ALL.into_iter().map(|segment| extents[segment].size).sum(),
                source,
            })?;
        Ok(Self { slab, ranges })
    }

    /// Pages of an adopted slab, unless it is full.
    pub(crate) fn within(
        slab: SlabId,
        extents: &Segments<Extent>,
    ) -> Result<Option<Self>, RequestError> {
        Ok(slab::take_within(slab, &Self::in_pages(extents)?).map(|ranges| Self { slab, ranges }))
    }

    pub(crate) fn in_pages(extents: &Segments<Extent>) -> Result<Segments<Extent>, RequestError> {
        let valid = |Extent { size, align }: Extent| {
            size.max(align) <= SEGMENT_LIMIT && align.is_power_of_two()
        };
        let code = extents[Segment::Code];
        if !Segment::ALL.into_iter().all(|segment| valid(extents[segment]))
            || code.size + code.align > REACH
        {
            return Err(RequestError::Invalid("a segment's size or alignment is out of range"));
        }
        Ok(Segments::from_fn(|segment| Extent {
            size: extents[segment].size.next_multiple_of(page_size()),
            align: extents[segment].align.max(page_size()),
        }))
    }

    pub(crate) fn range(&self, segment: Segment) -> Range<ExecutorAddr> {
        ExecutorAddr(self.ranges[segment].start)..ExecutorAddr(self.ranges[segment].end)
    }

    /// Copies `contents` to the start of each segment, and gives it its final protection.
    pub(crate) fn fill(
        self,
        contents: &Segments<impl AsRef<[u8]>>,
    ) -> Result<Memory, RequestError> {
        let writable = MprotectFlags::READ | MprotectFlags::WRITE;
        for segment in Segment::ALL {
            let (range, bytes) = (&self.ranges[segment], contents[segment].as_ref());
            if bytes.len() as u64 > range.end - range.start {
                return Err(RequestError::Invalid("a segment's contents overflow its reservation"));
            }
            if range.is_empty() {
                continue;
            }
            self.protect(segment, writable).map_err(RequestError::Protect)?;
            // SAFETY: the pages are this reservation's alone, writable, and at least this long.
            unsafe { pointer(range.start).cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
            match segment {
                Segment::Code => self.protect(segment, MprotectFlags::READ | MprotectFlags::EXEC),
                Segment::ReadOnly => self.protect(segment, MprotectFlags::READ),
                Segment::Data => Ok(()),
            }
            .map_err(RequestError::Protect)?;
        }
        let code = &self.ranges[Segment::Code];
        if !code.is_empty() {
            arch::publish_code(code.clone());
        }
        Ok(Memory(self))
    }

    fn protect(&self, segment: Segment, flags: MprotectFlags) -> io::Result<()> {
        let range = &self.ranges[segment];
        // SAFETY: the pages are this reservation's, and no reference points into them.
        unsafe { mm::mprotect(pointer(range.start), (range.end - range.start) as usize, flags) }
            .map_err(Into::into)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for segment in Segment::ALL {
            let range = &self.ranges[segment];
            if range.is_empty() {
                continue;
            }
            let (start, length) = (pointer(range.start), (range.end - range.start) as usize);
            // SAFETY: the pages are this reservation's, and it is going away.
            if let Err(error) = unsafe { mm::madvise(start, length, Advice::LinuxDontNeed) } {
                // The next owner would not find them zero.
                tracing::warn!(%error, "cannot discard a link's pages; they will not be reused");
                return;
            }
            // This only makes stale pointers fault, and fails only at the limit on mappings.
            let _ = self.protect(segment, MprotectFlags::empty());
        }
        slab::give_back(self.slab, &self.ranges);
    }
}

/// A link's pages, filled and protected. Its code may be using them, so access is atomic.
pub(crate) struct Memory(Reservation);

impl Memory {
    pub(crate) fn range(&self, segment: Segment) -> Range<ExecutorAddr> {
        self.0.range(segment)
    }

    /// Whether `segment` has all of these bytes.
    pub(crate) fn holds(&self, segment: Segment, address: ExecutorAddr, length: u64) -> bool {
        let range = self.range(segment);
        range.contains(&address) && length <= range.end.0 - address.0
    }

    pub(crate) fn read(&self, address: ExecutorAddr, length: u64) -> Option<Vec<u8>> {
        Segment::ALL.into_iter().find(|&segment| self.holds(segment, address, length))?;
        // SAFETY: the range was checked, and every segment is readable while `self` lives. Relaxed
        // loads of single bytes are allowed on read-only pages.
        let load = |address| unsafe { AtomicU8::from_ptr(pointer(address).cast()) };
        Some((0..length).map(|offset| load(address.0 + offset).load(Ordering::Relaxed)).collect())
    }

    pub(crate) fn write(&self, address: ExecutorAddr, bytes: &[u8]) -> Option<()> {
        self.holds(Segment::Data, address, bytes.len() as u64).then(|| {
            for (address, &byte) in (address.0..).zip(bytes) {
                // SAFETY: the range was checked, and the data segment is writable.
                unsafe { AtomicU8::from_ptr(pointer(address).cast()) }
                    .store(byte, Ordering::Relaxed);
            }
        })
    }

    /// A word of the data segment that code jumps through.
    pub(crate) fn slot(&self, address: ExecutorAddr) -> Option<&AtomicU64> {
        let valid = address.0.is_multiple_of(8) && self.holds(Segment::Data, address, 8);
        // SAFETY: the word is aligned, writable, and lives as long as `self`.
        valid.then(|| unsafe { AtomicU64::from_ptr(pointer(address.0).cast()) })
    }
}
