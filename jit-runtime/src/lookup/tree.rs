//! An ordered map that is never changed, only copied along the path to a change.
//!
//! It is a B-tree that splits full nodes and drops empty ones. It does not join sparse ones, which
//! leaves its height logarithmic in the number of insertions.

use std::sync::Arc;

use crate::Address;

const WIDTH: usize = 32;

#[derive(Clone)]
pub(super) struct Tree<T>(Arc<[Slot<T>]>);

/// A child, and the lowest key in it.
type Slot<T> = (Address, Child<T>);

#[derive(Clone)]
enum Child<T> {
    Value(T),
    Node(Tree<T>),
}

impl<T: Clone> Tree<T> {
    /// The value with the highest key that is not above `key`.
    pub(super) fn at_or_below(&self, key: Address) -> Option<&T> {
        match &self.0[..self.above(key)].last()?.1 {
            Child::Value(value) => Some(value),
            Child::Node(node) => node.at_or_below(key),
        }
    }

    /// A tree in which `key` has `value`, or none.
    pub(super) fn with(&self, key: Address, value: Option<T>) -> Self {
        let roots = self.changed(key, value);
        match &roots[..] {
            [(_, Child::Node(root))] => match &root.0[..] {
                [(_, Child::Node(only_child))] => only_child.clone(),
                _ => root.clone(),
            },
            _ => Self(roots.into()),
        }
    }

    /// What takes this node's place in its parent: nothing, a copy, or a copy's two halves.
    fn changed(&self, key: Address, value: Option<T>) -> Vec<Slot<T>> {
        let above = self.above(key);
        let at = above.saturating_sub(1);
        let (old, new) = match self.0.get(at) {
            Some((_, Child::Node(node))) => (at..at + 1, node.changed(key, value)),
            nearest => {
                let first = if nearest.is_some_and(|slot| slot.0 == key) { at } else { above };
                (first..above, Vec::from_iter(value.map(|value| (key, Child::Value(value)))))
            }
        };
        let count = self.0.len() - old.len() + new.len();
        let [before, after] =
            [&self.0[..old.start], &self.0[old.end..]].map(|it| it.iter().cloned());
        let mut slots = before.chain(new).chain(after);
        let sizes = if count > WIDTH { [count / 2, count - count / 2] } else { [count, 0] };
        let node = |size| {
            let node = Self(slots.by_ref().take(size).collect());
            (node.0[0].0, Child::Node(node))
        };
        sizes.into_iter().filter(|&size| size > 0).map(node).collect()
    }

    fn above(&self, key: Address) -> usize {
        // A binary search would wait for one cache miss after the other.
        self.0.iter().filter(|slot| slot.0 <= key).count()
    }
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_version_stays_what_a_plain_map_was() {
        const KEYS: u64 = 3001;
        let (mut tree, mut map, mut versions) = (Tree::default(), BTreeMap::new(), Vec::new());
        // Each stride visits every key: fill, change two in three, fill from the top, and empty.
        for (stride, keeps) in [(1234, 3), (77, 1), (KEYS - 1, 3), (901, 0)] {
            for step in 0..KEYS {
                let (key, value) = (step * stride % KEYS * 2, (step % 3 < keeps).then_some(stride));
                tree = tree.with(Address(key), value.map(|value| (key, value)));
                map.remove(&key);
                map.extend(value.map(|value| (key, (key, value))));
                versions.extend((step % 500 == 0).then(|| (tree.clone(), map.clone())));
            }
        }
        assert!(tree.0.is_empty());
        for (tree, map) in versions {
            for key in 0..=KEYS * 2 {
                let expected = map.range(..=key).next_back().map(|(_, value)| value);
                assert_eq!(tree.at_or_below(Address(key)), expected);
            }
        }
    }
}
