//! Following the code cache from one look to the next.
//!
//! The JVM may be running, and we take none of its locks. So a block is read at every look until two
//! in a row agree on it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory};

use super::blob::{Blob, Names};
use super::layout::{Function, Layout};
use super::object::Object;
use crate::sources::pace::{Depth, Pace};

const MAX_BLOCKS: usize = 1 << 20;
/// For the names and lines that one look reads. The rest wait for the next.
const SIZE_LIMIT: u64 = 1 << 30;

/// What has happened since the last look. Apply `removed` first.
#[derive(Default)]
pub(crate) struct Changes {
    pub(crate) added: Vec<Function>,
    pub(crate) removed: Vec<Range<Address>>,
}

struct Block {
    end: Address,
    /// The one that has been reported.
    blob: Option<Blob>,
}

pub(super) struct Cache {
    layout: Layout,
    heaps: Vec<Object>,
    blocks: BTreeMap<Address, Block>,
    /// The blocks to read at the next look.
    unsettled: BTreeSet<Address>,
    pace: Pace,
}

impl Cache {
    pub(super) fn new(layout: Layout) -> Self {
        let (heaps, blocks, unsettled, pace) = Default::default();
        Self { layout, heaps, blocks, unsettled, pace }
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<Address>> {
        self.heaps.iter().filter_map(|heap| self.layout.heap.committed(heap))
    }

    pub(super) fn changes(&mut self, memory: &dyn Memory) -> Changes {
        let mut changes = Changes::default();
        let Some(heaps) = self.layout.heap.heaps(memory) else { return changes };
        let mut depth = self.pace.depth(self.blocks.len());
        if heaps != self.heaps || depth == Depth::Everything {
            self.heaps = heaps;
            self.find_blocks(memory, &mut changes);
        }
        // Code is freed in batches, and other blocks of the batch may be in use again already.
        if !changes.removed.is_empty() {
            depth = Depth::Everything;
        }
        if depth == Depth::Everything {
            self.unsettled = self.blocks.keys().copied().collect();
        }
        self.read_unsettled(memory, &mut changes);
        self.pace.finished(depth);
        changes
    }

    /// Keeps the blobs whose blocks still start where they did, and unsettles the other blocks.
    fn find_blocks(&mut self, memory: &dyn Memory, changes: &mut Changes) {
        let mut earlier = std::mem::take(&mut self.blocks);
        let blocks = |heap| self.layout.heap.blocks(memory, heap, MAX_BLOCKS).unwrap_or_default();
        let found = self.heaps.iter().flat_map(blocks).take(MAX_BLOCKS).map(|range| {
            let known = earlier.remove(&range.start);
            if known.as_ref().is_none_or(|it| it.end != range.end || it.blob.is_none()) {
                self.unsettled.insert(range.start);
            }
            (range.start, Block { end: range.end, blob: known.and_then(|it| it.blob) })
        });
        self.blocks = found.collect();
        changes.removed.extend(earlier.into_values().filter_map(|it| Some(it.blob?.code)));
    }

    fn read_unsettled(&mut self, memory: &dyn Memory, changes: &mut Changes) {
        let (names, budget) = (&mut Names::new(), &mut Budget::new(SIZE_LIMIT));
        self.unsettled.retain(|&start| {
            let Some(block) = self.blocks.get_mut(&start) else { return false };
            let blob = self.layout.blob.read(memory, &(start..block.end), names);
            if blob == block.blob {
                return false;
            }
            changes.removed.extend(block.blob.take().map(|blob| blob.code));
            if let Some(function) =
                blob.as_ref().and_then(|it| self.layout.describe(memory, it, budget))
            {
                changes.added.push(function);
                block.blob = blob;
            }
            true
        });
    }
}
