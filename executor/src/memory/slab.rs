//! Address space for links, reserved a slab at a time.
//!
//! A slab has a zone for each segment. All of a link lies in one slab, so its 32-bit displacements
//! reach; and the code of many links lies in one zone, so they cost the kernel one mapping.

use std::io;
use std::ops::Range;
use std::sync::Mutex;

use jitscope_rpc_schema::{Extent, Segment, Segments};

use super::free_list::FreeList;
use super::space::{self, page_size};
use crate::arch::REACH;
use crate::lock;

const ZONE_SIZE: u64 = 64 << 20;

/// Shared by all executors in the process, and never unmapped.
static SLABS: Mutex<Vec<Slab>> = Mutex::new(Vec::new());

pub(super) type Ranges = Segments<Range<u64>>;

#[derive(Clone, Copy)]
pub(super) struct SlabId(usize);

struct Slab {
    start: u64,
    /// The size of the code and read-only zones, which are where displacements are.
    referring: u64,
    zones: Segments<FreeList>,
}

/// Takes a range for each of `extents`, which are in whole pages. They lie within reach of all of
/// `near` if there is such a place; if not, the linker names the reference that fails.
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

pub(super) fn give_back(slab: SlabId, ranges: &Ranges) {
    let zones = &mut lock(&SLABS)[slab.0].zones;
    Segment::ALL.into_iter().for_each(|segment| zones[segment].give_back(&ranges[segment]));
}

impl Slab {
    /// A new slab with room for `extents`, or `None` if `window` has no gap for one.
    fn reserve(extents: &Segments<Extent>, window: &Window) -> io::Result<Option<Self>> {
        let sizes = Segments::from_fn(|segment| {
            (extents[segment].size + extents[segment].align).max(ZONE_SIZE)
        });
        let referring = sizes[Segment::Code] + sizes[Segment::ReadOnly];
        let size = referring + sizes[Segment::Data];

        // The kernel's own choice is next to the libraries, which is nearly always what is wanted.
        let start = space::reserve(None, size, |start| window.holds(start, referring))?;
        let start = start.or_else(|| {
            let starts = space::gaps().into_iter().filter_map(|gap| {
                let start = gap.end.checked_sub(size)?.min(window.0.end.checked_sub(referring)?);
                let start = start - start % page_size();
                (start >= gap.start && window.holds(start, referring)).then_some(start)
            });
            starts.into_iter().find_map(|start| space::reserve(Some(start), size, |_| true).ok()?)
        });
        Ok(start.map(|start| Self::at(start, &sizes)))
    }

    fn at(start: u64, sizes: &Segments<u64>) -> Self {
        let mut end = start;
        let mut zones = Segments::from_fn(|segment| {
            end += sizes[segment];
            FreeList::new(end - sizes[segment]..end)
        });
        // libgcc takes a function whose address ends in 32 zero bits for a discarded one, and will
        // not unwind through it. Address randomisation does put slabs there.
        let boundary = start.next_multiple_of(1 << 32);
        if boundary < start + sizes[Segment::Code] {
            zones[Segment::Code].take(&(boundary..boundary + page_size()));
        }
        Self { start, referring: sizes[Segment::Code] + sizes[Segment::ReadOnly], zones }
    }

    fn lies_in(&self, window: &Window) -> bool {
        window.holds(self.start, self.referring)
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

/// The addresses from which a displacement reaches each of some targets.
struct Window(Range<u64>);

impl Window {
    fn around(targets: &[u64]) -> Self {
        let start = targets.iter().max().map_or(0, |highest| highest.saturating_sub(REACH));
        let end = targets.iter().min().map_or(u64::MAX, |lowest| lowest.saturating_add(REACH));
        Self(start..end)
    }

    fn holds(&self, start: u64, size: u64) -> bool {
        self.0.start <= start && start + size <= self.0.end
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
