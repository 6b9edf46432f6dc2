//! libgcc's record of what has been registered with it.
//!
//! Each registration has a `struct object`. Up to gcc 12 those are on two linked lists, and a new one
//! goes on the front of the first. Later they hang from the leaves of a B-tree, where a change
//! raises a counter in every node on its way down. Either way, nothing new lies beyond a node that
//! is as it was.
//!
//! A stripped libgcc does not say which of its variables are the heads, nor which version it is. So
//! every pointer is tried, as both kinds of node.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, PAGE_SIZE};

use crate::sources::pace::Depth;

/// For the nodes and sections that one walk visits.
const MAX_VISITS: usize = 1 << 21;

/// The flags of a `struct object`.
const IS_SORTED: u64 = 1;
const IS_ARRAY: u64 = 2;

/// A tree's node is a counter, a count and a kind, and then this many words of entries.
const ENTRY_WORDS: usize = 30;
const INNER: u64 = 0;
const LEAF: u64 = 1;

#[derive(PartialEq, Eq)]
enum Node {
    Object { registered: Address, is_array: bool, next: Address },
    Tree { version: u64, children: Vec<Address> },
}

impl Node {
    fn read(memory: &dyn Memory, address: Address) -> Option<Self> {
        let [first, text_base, data_base, tables, flags, next] = memory.words(address).ok()?;
        // No 64-bit CPU uses the bases. A tree's node has its count and kind in place of the first.
        if text_base != 0 {
            return Self::read_tree(memory, address);
        }
        if first == 0 || data_base != 0 || flags >> 32 != 0 || !is_pointer(tables, 1) {
            return None;
        }
        // The first search puts an index in place of what was registered, and starts it with that.
        let [registered] =
            if flags & IS_SORTED == 0 { [tables] } else { memory.words(Address(tables)).ok()? };
        let is_array = flags & IS_ARRAY != 0;
        Some(Self::Object { registered: Address(registered), is_array, next: Address(next) })
    }

    fn read_tree(memory: &dyn Memory, address: Address) -> Option<Self> {
        let [version, shape, entries @ ..] = memory.words::<{ 2 + ENTRY_WORDS }>(address).ok()?;
        // An entry is a key and a child, or a start, a size and an object.
        let width = match shape >> 32 {
            INNER => 2,
            LEAF => 3,
            _ => return None,
        };
        let entries = entries.get(..width * shape as u32 as usize)?;
        let children = entries.chunks_exact(width).map(|entry| Address(entry[width - 1]));
        Some(Self::Tree { version, children: children.collect() })
    }
}

#[derive(Default)]
pub(super) struct Registry {
    /// libgcc's variables, and the nodes, as they were last read.
    variables: Vec<u64>,
    nodes: HashMap<Address, Node>,
}

impl Registry {
    pub(super) fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// The `.eh_frame` sections that are registered, or at least the new ones. `variables` must be
    /// small.
    pub(super) fn sections(
        &mut self,
        memory: &dyn Memory,
        variables: &[Range<Address>],
        depth: Depth,
    ) -> Vec<Address> {
        let now: Vec<_> = variables.iter().flat_map(|range| words(memory, range)).collect();
        if now == self.variables && (self.nodes.is_empty() || depth == Depth::Changes) {
            return Vec::new();
        }
        self.variables = now;
        if depth == Depth::Everything {
            self.nodes.clear();
        }

        let mut pending: Vec<_> = self.variables.iter().map(|&it| (Address(it), false)).collect();
        let (mut visited, mut sections) = (HashSet::new(), Vec::new());
        while let Some((address, is_in_tree)) = pending.pop() {
            let Some(room) = MAX_VISITS.checked_sub(visited.len() + sections.len()) else { break };
            if !is_pointer(address.0, 8) || !visited.insert(address) {
                continue;
            }
            let node = Node::read(memory, address);
            let Some(node) = node.filter(|node| self.nodes.get(&address) != Some(node)) else {
                continue;
            };
            match node {
                Node::Tree { ref children, .. } => {
                    pending.extend(children.iter().map(|&it| (it, true)))
                }
                Node::Object { registered, is_array, next } => {
                    // In a tree, `next` is whatever malloc left there.
                    pending.extend((!is_in_tree).then_some((next, false)));
                    if is_array {
                        sections.extend(array(memory, registered).take(room));
                    } else {
                        sections.push(registered);
                    }
                }
            }
            self.nodes.insert(address, node);
        }
        sections
    }
}

fn is_pointer(word: u64, alignment: u64) -> bool {
    (PAGE_SIZE..1 << 56).contains(&word) && word.is_multiple_of(alignment)
}

fn words(memory: &dyn Memory, range: &Range<Address>) -> Vec<u64> {
    let start = range.start.0.wrapping_add(7) & !7;
    let mut words = vec![[0; 8]; (range.end.0.saturating_sub(start) / 8) as usize];
    match memory.read(Address(start), words.as_flattened_mut()) {
        Ok(()) => words.into_iter().map(u64::from_le_bytes).collect(),
        Err(_) => Vec::new(),
    }
}

/// The pointers up to a null one.
fn array(memory: &dyn Memory, start: Address) -> impl Iterator<Item = Address> {
    let pointers = (0..).map_while(move |index| memory.words(start + 8 * index).ok());
    pointers.map(|[word]| Address(word)).take_while(|&pointer| pointer != Address::NULL)
}
