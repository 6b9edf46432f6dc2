//! Address space for links, reserved a slab at a time.
//!
//! A slab has a zone for each segment. All of a link lies in one slab, so its 32-bit displacements
//! reach; and the code of many links lies in one zone, so they cost the kernel one mapping.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use jitscope_rpc_schema::{Extent, Segment, Segments};

use super::free_list::FreeList;
use super::space::{Window, page_size};
use crate::lock;

pub(crate) const ZONE_SIZE: u64 = 64 << 20;

/// Shared by all executors in the process, and never unmapped.
static SLABS: Mutex<Vec<Slab>> = Mutex::new(Vec::new());

pub(super) type Ranges = Segments<Range<u64>>;

#[derive(Clone, Copy)]
pub(crate) struct SlabId(usize);

struct Slab {
    start: u64,
    referring: u64,
    /// Whether only [`take_within`] gives out its memory.
    is_private: bool,
    zones: Segments<FreeList>,
}

/// Takes a range for each of `extents`. They lie within reach of all of `near`
/// if there is such a place; if not, the linker names the reference that fails.
pub(super) fn take(extents: &Segments<Extent>, near: &[u64]) -> io::Result<(SlabId, Ranges)> {
    let mut slabs = lock(&SLABS);
    let mut window = Window::around(near);
    loop {
        let mut candidates = slabs.iter_mut().enumerate().filter(|(_, slab)| slab.lies_in(&window));
        let found = candidates.find_map(|(index, slab)| Some((SlabId(index), slab.take(extents)?)));
        if let Some(found) = found {
            return Ok(found);
        }
        match Slab::reserve(extents, &window)? {
            Some(slab) => slabs.push(slab),
            None => window = Window::around(&[]),
        }
    }
}

/// Makes a private slab of the caller's address space: these `zones`.
pub(crate) fn adopt(zones: Ranges) -> SlabId {
    let mut slabs = lock(&SLABS);
    slabs.push(Slab { is_private: true, ..Slab::of(zones) });
    SlabId(slabs.len() - 1)
}

pub(super) fn take_within(slab: SlabId, extents: &Segments<Extent>) -> Option<Ranges> {
    lock(&SLABS)[slab.0].take(extents)
}

/// How much of a slab has 32-bit fields in it, or is what they refer to.
fn referring(sizes: &Segments<u64>) -> u64 {
    sizes[Segment::Code] + sizes[Segment::ReadOnly] + sizes[Segment::Data].min(ZONE_SIZE)
}

/// `discard` gets the pages that nobody has a share of any more, before anyone can take one. If it
/// fails, that range is never given out again.
pub(super) fn give_back(slab: SlabId, ranges: &Ranges, discard: impl Fn(Range<u64>) -> bool) {
    let (zones, page) = (&mut lock(&SLABS)[slab.0].zones, page_size());
    for segment in Segment::ALL.into_iter().filter(|&segment| !ranges[segment].is_empty()) {
        let range = &ranges[segment];
        let (hole, touched) = (zones[segment].give_back(range), pages_of(range));
        let start = touched.start.max(hole.start.next_multiple_of(page));
        let end = touched.end.min(hole.end - hole.end % page);
        if start < end && !discard(start..end) {
            zones[segment].take(range);
        }
    }
}

/// The pages that `range` lies in.
pub(super) fn pages_of(range: &Range<u64>) -> Range<u64> {
    range.start - range.start % page_size()..range.end.next_multiple_of(page_size())
}

impl Slab {
    /// A new slab with room for `extents`, or `None` if `window` has no gap for one.
    fn reserve(extents: &Segments<Extent>, window: &Window) -> io::Result<Option<Self>> {
        let sizes = Segments::from_fn(|segment| {
            (extents[segment].size + extents[segment].align).max(ZONE_SIZE)
        });
        let size = Segment::ALL.into_iter().map(|segment| sizes[segment]).sum();
        Ok(window.reserve(size, referring(&sizes))?.map(|start| Self::at(start, &sizes)))
    }

    fn at(start: u64, sizes: &Segments<u64>) -> Self {
        let mut end = start;
        Self::of(Segments::from_fn(|segment| {
            end += sizes[segment];
            end - sizes[segment]..end
        }))
    }

    fn of(ranges: Ranges) -> Self {
        let (start, sizes) = (
            ranges[Segment::Code].start,
            &Segments::from_fn(|it| ranges[it].end - ranges[it].start),
        );
        let mut zones = Segments::from_fn(|segment| FreeList::new(ranges[segment].clone()));
        // libgcc takes a function whose address ends in 32 zero bits for a discarded one, and will
        // not unwind through it. Address randomisation does put slabs there.
        let boundary = start.next_multiple_of(1 << 32);
        if boundary < start + sizes[Segment::Code] {
            zones[Segment::Code].take(&(boundary..boundary + page_size()));
        }
        Self { start, referring: referring(sizes), is_private: false, zones }
    }

    fn lies_in(&self, window: &Window) -> bool {
        !self.is_private && window.holds(self.start, self.referring)
    }

    fn take(&mut self, extents: &Segments<Extent>) -> Option<Ranges> {
        let mut ranges = Ranges::default();
        for segment in Segment::ALL {
            let Extent { size, align } = extents[segment];
            ranges[segment] = self.zones[segment].find(size, align)?;
        }
        Segment::ALL.into_iter().for_each(|segment| self.zones[segment].take(&ranges[segment]));
        Some(ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_code_lies_at_a_multiple_of_four_gibibytes() {
        let page = Extent { size: page_size(), align: page_size() };
        let boundary = 0x7fbb_0000_0000;
        let mut slab = Slab::at(boundary - page.size, &Segments::from_fn(|_| ZONE_SIZE));
        let mut next = || slab.take(&Segments::from_fn(|_| page)).unwrap()[Segment::Code].start;
        assert_eq!([next(), next()], [boundary - page.size, boundary + page.size]);
    }
}
