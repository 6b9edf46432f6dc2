//! Finding which of many ranges of addresses touch another.

use std::ops::Range;

use crate::Address;

/// Ranges with a value each. They may overlap.
pub struct IntervalIndex<T> {
    /// By start, each with the highest end so far.
    sorted: Vec<(Range<Address>, T, Address)>,
}

impl<T> IntervalIndex<T> {
    /// The values of the ranges that overlap `wanted`, latest start first.
    pub fn overlapping(&self, wanted: Range<Address>) -> impl Iterator<Item = &T> {
        let below_end = self.sorted.partition_point(|(range, ..)| range.start < wanted.end);
        (self.sorted[..below_end].iter().rev())
            .take_while(move |&&(.., reach)| reach > wanted.start)
            .filter_map(move |(range, value, _)| (range.end > wanted.start).then_some(value))
    }

    /// Whether no range overlaps `range`.
    pub fn is_vacant(&self, range: Range<Address>) -> bool {
        self.overlapping(range).next().is_none()
    }
}

impl<T> FromIterator<(Range<Address>, T)> for IntervalIndex<T> {
    fn from_iter<I: IntoIterator<Item = (Range<Address>, T)>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_by_key(|(range, _)| range.start);
        let mut reach = Address::NULL;
        let sorted = ranges.into_iter().map(|(range, value)| {
            reach = reach.max(range.end);
            (range, value, reach)
        });
        Self { sorted: sorted.collect() }
    }
}
