//! First-fit allocation of address ranges. It touches no memory.

use std::collections::BTreeMap;
use std::ops::Range;

/// The free parts of a range. Lowest fit first keeps consecutive links adjacent, which lets the
/// kernel join their mappings and a debug object describe them with one section.
pub(super) struct FreeList {
    /// End by start. No two ranges touch.
    free: BTreeMap<u64, u64>,
}

impl FreeList {
    pub(super) fn new(range: Range<u64>) -> Self {
        Self { free: BTreeMap::from([(range.start, range.end)]) }
    }

    /// The lowest free range of this size and alignment.
    pub(super) fn find(&self, size: u64, align: u64) -> Option<Range<u64>> {
        if size == 0 {
            // Labels in empty sections still need an address within reach of the rest.
            let start = self.free.keys().next()?.checked_next_multiple_of(align)?;
            return Some(start..start);
        }
        self.free.iter().find_map(|(&start, &end)| {
            let start = start.checked_next_multiple_of(align)?;
            (end.checked_sub(start)? >= size).then(|| start..start + size)
        })
    }

    /// Marks as used what [`Self::find`] returned.
    pub(super) fn take(&mut self, range: &Range<u64>) {
        if !range.is_empty()
            && let Some((&start, &end)) = self.free.range(..=range.start).next_back()
        {
            self.free.remove(&start);
            let rest = [(start, range.start), (range.end, end)];
            self.free.extend(rest.into_iter().filter(|(start, end)| start < end));
        }
    }

    pub(super) fn give_back(&mut self, range: &Range<u64>) {
        if range.is_empty() {
            return;
        }
        let end = self.free.remove(&range.end).unwrap_or(range.end);
        let before = self.free.range(..range.start).next_back();
        let start = before.filter(|(_, end)| **end == range.start).map(|(start, _)| *start);
        self.free.insert(start.unwrap_or(range.start), end);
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
    fn joins_neighbours_in_any_order() {
        for order in [[0, 1, 2], [2, 1, 0], [0, 2, 1], [1, 0, 2]] {
            let mut list = FreeList::new(0..30);
            let ranges = [(); 3].map(|()| allocate(&mut list, 10, 1).unwrap());
            order.iter().for_each(|&index| list.give_back(&ranges[index]));
            assert_eq!(allocate(&mut list, 30, 1), Some(0..30));
        }
    }
}
