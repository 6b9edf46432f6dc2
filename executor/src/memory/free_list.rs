//! Best-fit allocation of address ranges. It touches no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// So many holes are tried that are large enough but may be out of alignment.
const TRIES: usize = 8;

/// The free parts of a range. Holes are filled before the untouched end, and that is used from its
/// start. So links lie close, which lets the kernel join their mappings and a debug object describe
/// them with one section.
pub(super) struct FreeList {
    /// End by start. No two ranges touch.
    ends: BTreeMap<u64, u64>,
    /// The same ranges, as size and start.
    by_size: BTreeSet<(u64, u64)>,
}

impl FreeList {
    pub(super) fn new(range: Range<u64>) -> Self {
        let mut list = Self { ends: BTreeMap::new(), by_size: BTreeSet::new() };
        list.insert(range);
        list
    }

    /// A free range of this size and alignment.
    pub(super) fn find(&self, size: u64, align: u64) -> Option<Range<u64>> {
        if size == 0 {
            // Labels in empty sections still need an address within reach of the rest.
            let start = self.ends.keys().next()?.checked_next_multiple_of(align)?;
            return Some(start..start);
        }
        let tight = self.by_size.range((size, 0)..).take(TRIES);
        let ample = self.by_size.range((size + align - 1, 0)..).take(1);
        tight.chain(ample).find_map(|&(available, hole)| {
            let start = hole.checked_next_multiple_of(align)?;
            (start - hole <= available - size).then(|| start..start + size)
        })
    }

    /// Marks as used a range that is free.
    pub(super) fn take(&mut self, range: &Range<u64>) {
        if !range.is_empty()
            && let Some((&start, &end)) = self.ends.range(..=range.start).next_back()
        {
            self.remove(start);
            self.insert(start..range.start);
            self.insert(range.end..end);
        }
    }

    /// Frees a range that is not empty, and returns the hole that it is now part of.
    pub(super) fn give_back(&mut self, range: &Range<u64>) -> Range<u64> {
        let end = self.remove(range.end).unwrap_or(range.end);
        let before = self.ends.range(..range.start).next_back();
        let start = before.filter(|(_, end)| **end == range.start).map_or(range.start, |it| *it.0);
        self.remove(start);
        self.insert(start..end);
        start..end
    }

    fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.ends.insert(range.start, range.end);
            self.by_size.insert((range.end - range.start, range.start));
        }
    }

    fn remove(&mut self, start: u64) -> Option<u64> {
        let end = self.ends.remove(&start)?;
        self.by_size.remove(&(end - start, start));
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocate(list: &mut FreeList, size: u64, align: u64) -> Option<Range<u64>> {
        list.find(size, align).inspect(|range| list.take(range))
    }

    #[test]
    fn fills_the_gap_that_alignment_left() {
        let mut list = FreeList::new(4..100);
        assert_eq!(allocate(&mut list, 8, 32), Some(32..40));
        assert_eq!(allocate(&mut list, 28, 4), Some(4..32));
        assert_eq!(allocate(&mut list, 61, 1), None);
        assert_eq!(allocate(&mut list, 60, 1), Some(40..100));
    }

    #[test]
    fn gets_past_holes_that_are_out_of_alignment() {
        let mut list = FreeList::new(0..10_000);
        list.take(&(0..6400));
        (0..100).for_each(|index| _ = list.give_back(&(index * 64 + 8..index * 64 + 40)));
        assert_eq!(allocate(&mut list, 32, 32), Some(6400..6432));
        assert_eq!(allocate(&mut list, 32, 8), Some(8..40));
    }

    #[test]
    fn joins_neighbours_in_any_order() {
        for order in [[0, 1, 2], [2, 1, 0], [0, 2, 1], [1, 0, 2]] {
            let mut list = FreeList::new(0..30);
            let ranges = [(); 3].map(|()| allocate(&mut list, 10, 1).unwrap());
            order.iter().for_each(|&index| _ = list.give_back(&ranges[index]));
            assert_eq!(allocate(&mut list, 30, 1), Some(0..30));
        }
    }
}
