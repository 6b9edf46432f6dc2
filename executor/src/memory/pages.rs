//! The system calls behind a link's memory, and every access to it.
//!
//! Pages are private, because gdb cannot put a breakpoint in a shared mapping. A link's own are
//! writable while they are filled and get their final protection afterwards. Those that links share
//! get it first and are filled by force. So none is ever writable and executable at once.
//!
//! A page that no link has a share of is zero and inaccessible.

use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use jitscope_rpc_schema::{ExecutorAddr, Extent, Segment, Segments};
use rustix::mm::{self, Advice, MprotectFlags};

use super::forced::Forced;
use super::grant;
use super::slab::{self, Ranges, SlabId, pages_of};
use super::space::pointer;
use crate::arch::{self, REACH};
use crate::error::RequestError;

/// The most that a segment may take or be aligned to. It keeps sums of sizes from overflowing.
const SEGMENT_LIMIT: u64 = 1 << 40;

/// Faults on x86-64 and AArch64 alike, and is not taken for a debugger's breakpoint.
const NO_INSTRUCTION: u8 = 0xf4;

/// Memory that belongs to one link and holds nothing yet.
pub(crate) struct Reservation {
    slab: SlabId,
    ranges: Ranges,
}

impl Reservation {
    pub(crate) fn new(extents: &Segments<Extent>, near: &[u64]) -> Result<Self, RequestError> {
        let (slab, ranges) =
            slab::take(&grant::round_up(Self::checked(extents)?), near).map_err(|source| {
                RequestError::Memory {
                    size: Segment::ALL.into_iter().map(|segment| extents[segment].size).sum(),
                    source,
                }
            })?;
        Ok(Self { slab, ranges })
    }

    /// Memory of an adopted slab, unless it is full.
    pub(crate) fn within(
        slab: SlabId,
        extents: &Segments<Extent>,
    ) -> Result<Option<Self>, RequestError> {
        Ok(slab::take_within(slab, &grant::round_up(Self::checked(extents)?))
            .map(|ranges| Self { slab, ranges }))
    }

    pub(crate) fn in_pages(extents: &Segments<Extent>) -> Result<Segments<Extent>, RequestError> {
        Self::checked(extents).map(|it| Segments::from_fn(|segment| grant::in_pages(it[segment])))
    }

    fn checked(extents: &Segments<Extent>) -> Result<&Segments<Extent>, RequestError> {
        let valid = |Extent { size, align }: Extent| {
            size.max(align) <= SEGMENT_LIMIT && align.is_power_of_two()
        };
        let code = extents[Segment::Code];
        if !Segment::ALL.into_iter().all(|segment| valid(extents[segment]))
            || code.size + code.align > REACH
        {
            return Err(RequestError::Invalid("a segment's size or alignment is out of range"));
        }
        Ok(extents)
    }

    pub(crate) fn range(&self, segment: Segment) -> Range<ExecutorAddr> {
        ExecutorAddr(self.ranges[segment].start)..ExecutorAddr(self.ranges[segment].end)
    }

    /// Copies `contents` to the start of each segment, and gives it its final protection.
    pub(crate) fn fill(
        self,
        contents: &Segments<impl AsRef<[u8]>>,
    ) -> Result<Memory, RequestError> {
        let mut forced = None;
        for segment in Segment::ALL {
            let (range, bytes) = (&self.ranges[segment], contents[segment].as_ref());
            if bytes.len() as u64 > range.end - range.start {
                return Err(RequestError::Invalid("a segment's contents overflow its reservation"));
            }
            match range.is_empty() {
                true => Ok(()),
                false if self.is_shared(segment) => self.fill_share(segment, bytes, &mut forced),
                false => self.fill_pages(segment, bytes),
            }
            .map_err(RequestError::Protect)?;
        }
        let code = &self.ranges[Segment::Code];
        if !code.is_empty() {
            arch::publish_code(code.clone());
        }
        Ok(Memory(self))
    }

    fn is_shared(&self, segment: Segment) -> bool {
        let range = &self.ranges[segment];
        !range.is_empty() && pages_of(range) != *range
    }

    fn fill_pages(&self, segment: Segment, bytes: &[u8]) -> io::Result<()> {
        let range = &self.ranges[segment];
        protect(range, protection(Segment::Data))?;
        // SAFETY: the pages are this reservation's alone, writable, and at least this long.
        unsafe { pointer(range.start).cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
        if segment == Segment::Data { Ok(()) } else { protect(range, protection(segment)) }
    }

    fn fill_share(
        &self,
        segment: Segment,
        bytes: &[u8],
        forced: &mut Option<Forced>,
    ) -> io::Result<()> {
        let range = &self.ranges[segment];
        protect(&pages_of(range), protection(segment))?;
        // An earlier link may have left anything here.
        let mut whole = bytes.to_vec();
        whole.resize((range.end - range.start) as usize, 0);
        if segment == Segment::Data {
            // SAFETY: the bytes are this reservation's alone, writable, and this many.
            unsafe { pointer(range.start).cast::<u8>().copy_from(whole.as_ptr(), whole.len()) };
            return Ok(());
        }
        let memory = forced.take().map_or_else(Forced::open, Ok)?;
        // SAFETY: the bytes are this reservation's alone.
        unsafe { forced.insert(memory).write(range.start, &whole) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.is_shared(Segment::Code) {
            let code = &self.ranges[Segment::Code];
            let traps = vec![NO_INSTRUCTION; (code.end - code.start) as usize];
            // SAFETY: the bytes are still this reservation's. This only makes stale calls fault.
            let _ = Forced::open().and_then(|memory| unsafe { memory.write(code.start, &traps) });
        }
        slab::give_back(self.slab, &self.ranges, |pages| {
            let (start, length) = (pointer(pages.start), (pages.end - pages.start) as usize);
            // SAFETY: no link has a share of these pages, or can get one meanwhile.
            if let Err(error) = unsafe { mm::madvise(start, length, Advice::LinuxDontNeed) } {
                // The next owner would not find them zero.
                tracing::warn!(%error, "cannot discard a link's pages; they will not be reused");
                return false;
            }
            // This only makes stale pointers fault, and fails only at the limit on mappings.
            let _ = protect(&pages, MprotectFlags::empty());
            true
        });
    }
}

fn protection(segment: Segment) -> MprotectFlags {
    match segment {
        Segment::Code => MprotectFlags::READ | MprotectFlags::EXEC,
        Segment::ReadOnly => MprotectFlags::READ,
        Segment::Data => MprotectFlags::READ | MprotectFlags::WRITE,
    }
}

fn protect(pages: &Range<u64>, flags: MprotectFlags) -> io::Result<()> {
    // SAFETY: no reference points into a slab, and pages that are shared keep the flags they have.
    Ok(unsafe { mm::mprotect(pointer(pages.start), (pages.end - pages.start) as usize, flags) }?)
}

/// A link's pages, filled and protected. Its code may be using them, so no reference to
/// them is made but to an atomic.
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
        let mut bytes = Vec::with_capacity(length as usize);
        // SAFETY: the range was checked, every segment is readable while `self` lives, and the
        // vector has the room.
        unsafe {
            pointer(address.0).cast::<u8>().copy_to(bytes.as_mut_ptr(), length as usize);
            bytes.set_len(length as usize);
        }
        Some(bytes)
    }

    pub(crate) fn write(&self, address: ExecutorAddr, bytes: &[u8]) -> Option<()> {
        // A thread may be jumping through a slot, and must see the old word or the new.
        if let (Some(slot), Ok(word)) = (self.slot(address), bytes.try_into()) {
            slot.store(u64::from_ne_bytes(word), Ordering::Release);
            return Some(());
        }
        self.holds(Segment::Data, address, bytes.len() as u64).then(|| {
            // SAFETY: the range was checked, and the data segment is writable.
            unsafe { pointer(address.0).cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) }
        })
    }

    /// A word of the data segment that code jumps through.
    pub(crate) fn slot(&self, address: ExecutorAddr) -> Option<&AtomicU64> {
        let valid = address.0.is_multiple_of(8) && self.holds(Segment::Data, address, 8);
        // SAFETY: the word is aligned, writable, and lives as long as `self`.
        valid.then(|| unsafe { AtomicU64::from_ptr(pointer(address.0).cast()) })
    }
}
