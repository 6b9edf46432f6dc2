//! Walking a doubly linked list that another program owns.
//!
//! The list may be changing, half built or overwritten. The walk follows forward links for as
//! long as they make sense, and uses the backward ones only to notice damage.

use std::collections::HashSet;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, ReadError};

/// Far more than any debugger could load, and still quick to walk.
const MAX_ENTRIES: usize = 1 << 22;

/// The damage that a list can have.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ListError {
    #[error("{0} is not aligned as an entry must be")]
    Misaligned(Address),
    #[error("the list has a cycle: it comes back to {0}")]
    Cycle(Address),
    #[error("the list is half linked: {entry} points back to {found}, not to {expected}")]
    BackLink { entry: Address, found: Address, expected: Address },
    #[error("the list is half linked: {0} is being registered but is not on it")]
    Unlinked(Address),
    #[error("the list goes on after {0} entries")]
    TooLong(usize),
}

/// A kind of list entry.
pub trait Node: Sized {
    fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError>;
    fn next(&self) -> Address;
    fn previous(&self) -> Address;
}

/// What could be read of a list.
pub struct Walk<T> {
    pub entries: Vec<(Address, T)>,
    pub faults: Vec<ReadError>,
}

pub fn read_aligned<T: Node>(memory: &dyn Memory, address: Address) -> Result<T, ReadError> {
    if !address.0.is_multiple_of(8) {
        return Err(ReadError::other(ListError::Misaligned(address)));
    }
    T::read(memory, address)
}

pub fn walk<T: Node>(memory: &dyn Memory, head: Address) -> Walk<T> {
    let mut walk = Walk { entries: Vec::new(), faults: Vec::new() };
    let mut visited = HashSet::new();
    let (mut previous, mut address) = (Address::NULL, head);
    while address != Address::NULL {
        let node = if !visited.insert(address) {
            Err(ReadError::other(ListError::Cycle(address)))
        } else if visited.len() > MAX_ENTRIES {
            Err(ReadError::other(ListError::TooLong(MAX_ENTRIES)))
        } else {
            read_aligned::<T>(memory, address)
        };
        let node = match node {
            Ok(node) => node,
            Err(error) => {
                walk.faults.push(error);
                break;
            }
        };
        // One message is enough for an engine that never sets its backward links.
        if node.previous() != previous && walk.faults.is_empty() {
            let found = node.previous();
            walk.faults.push(ReadError::other(ListError::BackLink {
                entry: address,
                found,
                expected: previous,
            }));
        }
        (previous, address) = (address, node.next());
        walk.entries.push((previous, node));
    }
    walk
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::sources::jit::CodeEntry;

    /// Memory in which entry `n` is at `32 * n` and has the links `links[n - 1]`.
    fn memory(links: &[(u64, u64)]) -> Vec<u8> {
        let entries = links.iter().flat_map(|&(next, previous)| [32 * next, 32 * previous, 0, 0]);
        [0; 4].into_iter().chain(entries).flat_map(u64::to_le_bytes).collect()
    }

    fn outcome(links: &[(u64, u64)]) -> (Vec<u64>, Vec<String>) {
        let walk = walk::<CodeEntry>(&&memory(links)[..], Address(32));
        let entries = walk.entries.iter().map(|(address, _)| address.0 / 32).collect();
        (entries, walk.faults.iter().map(ReadError::to_string).collect())
    }

    #[test]
    fn damage_is_named_and_the_rest_is_kept() {
        assert_eq!(outcome(&[(2, 0), (3, 1), (0, 2)]), (vec![1, 2, 3], vec![]));
        let cycle = "the list has a cycle: it comes back to 0x40".to_owned();
        assert_eq!(outcome(&[(2, 0), (3, 1), (2, 2)]), (vec![1, 2, 3], vec![cycle]));
        let half = "the list is half linked: 0x40 points back to 0x0, not to 0x20".to_owned();
        assert_eq!(outcome(&[(2, 0), (3, 0), (0, 0)]), (vec![1, 2, 3], vec![half]));
        let wild = "the memory at 0x120 cannot be read".to_owned();
        assert_eq!(outcome(&[(2, 0), (9, 1)]), (vec![1, 2], vec![wild]));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() })]

        #[test]
        fn a_walk_visits_each_entry_once_and_ends_early_only_with_a_fault(
            links in prop::collection::vec((0..10u64, 0..10u64), 1..9),
        ) {
            let (entries, faults) = outcome(&links);
            prop_assert_eq!(entries.iter().collect::<HashSet<_>>().len(), entries.len());
            let last = links[*entries.last().unwrap() as usize - 1];
            prop_assert!(last.0 == 0 || !faults.is_empty());
        }
    }
}
