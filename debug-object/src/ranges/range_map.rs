//! Disjoint ranges of memory, each with an owner.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Address;

/// Who owns each address. `A` is the type of an address.
#[derive(Clone, Debug)]
pub struct RangeMap<T, A = Address>(BTreeMap<A, (A, T)>);

impl<T, A> Default for RangeMap<T, A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, A> RangeMap<T, A> {
    /// An empty map.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// How many ranges there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is no range.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T, A: Copy + Ord> RangeMap<T, A> {
    /// Gives `range`, which must be [vacant](Self::is_vacant), to `owner`.
    pub fn insert(&mut self, range: Range<A>, owner: T) {
        self.0.insert(range.start, (range.end, owner));
    }

    /// Removes the range that begins at `start`.
    pub fn remove(&mut self, start: A) -> Option<T> {
        self.0.remove(&start).map(|(_, owner)| owner)
    }

    /// Removes the range that begins at `start`, and gives it with its owner.
    pub fn take(&mut self, start: A) -> Option<(Range<A>, T)> {
        self.0.remove(&start).map(|(end, owner)| (start..end, owner))
    }

    /// Gives `range` to `owner`, or to nobody. Those who had parts of it keep the rest of theirs.
    pub fn overwrite(&mut self, range: Range<A>, owner: Option<T>)
    where
        T: Clone,
    {
        if range.is_empty() {
            return;
        }
        let overlapped = self.overlapping(&range).map(|(old, owner)| (old, owner.clone()));
        for (old, owner) in Vec::from_iter(overlapped) {
            self.remove(old.start);
            let rests = [old.start..range.start, range.end..old.end].into_iter();
            rests.filter(|it| !it.is_empty()).for_each(|rest| self.insert(rest, owner.clone()));
        }
        if let Some(owner) = owner {
            self.insert(range, owner);
        }
    }

    /// The ranges that overlap `range`, from the top down.
    pub fn overlapping(
        &self,
        range: &Range<A>,
    ) -> impl Iterator<Item = (Range<A>, &T)> + use<'_, T, A> {
        let start = range.start;
        self.0.range(..range.end).rev().map(unpack).take_while(move |(it, _)| it.end > start)
    }

    /// Whether no range overlaps `range`.
    pub fn is_vacant(&self, range: &Range<A>) -> bool {
        self.overlapping(range).next().is_none()
    }

    /// The owner of `address`.
    pub fn get(&self, address: A) -> Option<&T> {
        let (_, (end, owner)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(owner)
    }

    /// Every range, from the bottom up.
    pub fn iter(&self) -> impl Iterator<Item = (Range<A>, &T)> {
        self.0.iter().map(unpack)
    }
}

fn unpack<'a, T, A: Copy>((start, (end, owner)): (&A, &'a (A, T))) -> (Range<A>, &'a T) {
    (*start..*end, owner)
}

#[cfg(test)]
mod tests {
    use super::RangeMap;

    #[test]
    fn ranges_that_only_touch_do_not_overlap() {
        let mut map = RangeMap::new();
        for (range, owner) in [(10..20, 'a'), (20..30, 'b'), (40..50, 'c')] {
            map.insert(range, owner);
        }
        let owners = |range| map.overlapping(&range).map(|(_, it)| it).collect::<String>();
        assert_eq!([0..10, 19..21, 30..40, 29..99].map(owners), ["", "ba", "", "cb"]);
        assert_eq!([9, 10, 20, 30].map(|at| map.get(at)), [None, Some(&'a'), Some(&'b'), None]);
        assert_eq!([21, 20].map(|start| map.remove(start)), [None, Some('b')]);
        assert!(map.is_vacant(&(20..40)));
    }

    #[test]
    fn a_range_that_is_overwritten_keeps_its_ends() {
        let mut map = RangeMap::new();
        for (range, owner) in [(0..9, Some('a')), (3..5, Some('b')), (4..7, None)] {
            map.overwrite(range, owner);
        }
        assert_eq!(Vec::from_iter(map.iter()), [(0..3, &'a'), (3..4, &'b'), (7..9, &'a')]);
    }
}
