//! Disjoint ranges of the program's memory, each with an owner.

use std::collections::BTreeMap;
use std::ops::Range;

use jitscope_debug_object::Region;

use crate::ids::Address;

#[derive(Clone)]
pub(super) struct Claims<T>(BTreeMap<Address, (Address, T)>);

impl<T> Default for Claims<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> Claims<T> {
    pub(super) fn claim(&mut self, range: Range<Address>, owner: T) {
        self.0.insert(range.start, (range.end, owner));
    }

    pub(super) fn release(&mut self, range: &Range<Address>) {
        self.0.remove(&range.start);
    }

    /// The owners of what overlaps `range`, from the top down.
    pub(super) fn overlapping(
        &self,
        range: &Range<Address>,
    ) -> impl Iterator<Item = T> + use<'_, T> {
        let start = range.start;
        let below_end = self.0.range(..range.end).rev().map(|(_, claim)| claim);
        below_end.take_while(move |(end, _)| *end > start).map(|&(_, owner)| owner)
    }
}

pub(super) fn ranges(regions: &[Region]) -> impl Iterator<Item = Range<Address>> {
    regions.iter().map(|Region { range, .. }| Address(range.start.0)..Address(range.end.0))
}
