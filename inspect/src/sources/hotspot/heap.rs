//! The heaps that make up the code cache, and where their blocks are.
//!
//! A heap is cut into segments of 64 or 128 bytes, and a block is a run of them. The *segment map*
//! has a byte for each segment, which is zero where a block starts. So one read finds every block,
//! and one that is being rewritten hides no other.

use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::object::{self, Object};
use super::tables::Tables;

/// HotSpot has one or three.
const MAX_HEAPS: u64 = 8;
/// Its code cache has at most 2 GiB.
const MAX_SEGMENTS: u64 = (2 << 30) / 64;

pub(super) struct HeapLayout {
    all_heaps: Address,
    array_length: u64,
    array_data: u64,
    size: u64,
    memory: u64,
    segment_map: u64,
    log2_segment_size: u64,
    /// The bounds of the committed part of `memory` and of `segment_map`.
    low: u64,
    high: u64,
}

impl HeapLayout {
    pub(super) fn new(tables: &Tables) -> Result<Self, ReadError> {
        Ok(Self {
            all_heaps: tables.address("CodeCache::_heaps")?,
            array_length: tables.offset("GrowableArrayBase::_len")?,
            array_data: tables.offset("GrowableArray<int>::_data")?,
            size: tables.size("CodeHeap")?,
            memory: tables.offset("CodeHeap::_memory")?,
            segment_map: tables.offset("CodeHeap::_segmap")?,
            log2_segment_size: tables.offset("CodeHeap::_log2_segment_size")?,
            low: tables.offset("VirtualSpace::_low")?,
            high: tables.offset("VirtualSpace::_high")?,
        })
    }

    /// Each heap's own object. It counts its blocks and its free space, so it changes with them.
    pub(super) fn heaps(&self, memory: &dyn Memory) -> Option<Vec<Object>> {
        let array = object::follow(memory, self.all_heaps)?;
        let count = object::unsigned(memory, array + self.array_length, 4)?.min(MAX_HEAPS);
        let pointers = object::follow(memory, array + self.array_data)?;
        let heap = |at| Object::read(memory, object::follow(memory, at)?, self.size);
        (0..count).map(|index| heap(pointers + 8 * index)).collect()
    }

    /// The memory that `heap` can hand out without growing.
    pub(super) fn committed(&self, heap: &Object) -> Option<Range<Address>> {
        self.space(heap, self.memory)
    }

    /// Both used and free blocks, in order. The last takes in all that has never been used.
    pub(super) fn blocks(
        &self,
        memory: &dyn Memory,
        heap: &Object,
        most: usize,
    ) -> Option<Vec<Range<Address>>> {
        let (code, map) = (self.committed(heap)?, self.space(heap, self.segment_map)?);
        let shift = heap.unsigned(self.log2_segment_size, 4).filter(|&shift| shift < 16)?;
        let segments = (code.end.0 - code.start.0) >> shift;
        let map = memory.copy(map.start, segments, &mut Budget::new(MAX_SEGMENTS)).ok()?;
        let firsts = (0..segments).zip(map).filter(|&(_, byte)| byte == 0);
        let starts = firsts.map(|(index, _)| code.start + (index << shift));
        let bounds: Vec<_> = starts.chain([code.end]).take(most + 1).collect();
        Some(bounds.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    fn space(&self, heap: &Object, field: u64) -> Option<Range<Address>> {
        let space = heap.pointer(field + self.low)?..heap.pointer(field + self.high)?;
        (!space.is_empty()).then_some(space)
    }
}
