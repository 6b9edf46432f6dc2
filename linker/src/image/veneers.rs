//! Filling the islands that layout left, with a veneer for each branch that falls short.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use jitscope_rpc_schema::{ExecutorAddr, Place, Segment};

use crate::arch::Veneers;
use crate::layout::Run;

pub(super) struct Islands<'p> {
    veneers: Option<Veneers>,
    runs: &'p [Run],
    /// Of the code segment.
    start: ExecutorAddr,
    /// Where each island's veneers lead, in their order, by the island's offset.
    used: IndexMap<u64, IndexSet<ExecutorAddr, RandomState>, RandomState>,
}

impl<'p> Islands<'p> {
    pub(super) fn new(veneers: Option<Veneers>, runs: &'p [Run], start: ExecutorAddr) -> Self {
        Self { veneers, runs, start, used: IndexMap::default() }
    }

    /// A veneer near the branch at `here`, which leads to `destination`.
    pub(super) fn veneer(
        &mut self,
        here: ExecutorAddr,
        destination: ExecutorAddr,
    ) -> Option<ExecutorAddr> {
        let size = self.veneers?.size;
        let island = Run::island_for(self.runs, here.0.wrapping_sub(self.start.0))?;
        let (index, _) = self.used.entry(island).or_default().insert_full(destination);
        Some(self.start.offset(island + index as u64 * size))
    }

    /// The place and the code of each island that is used, or `None` if a veneer does not reach.
    pub(super) fn finish(self) -> Option<Vec<(Place, Vec<u8>)>> {
        let write = |(offset, destinations): (u64, IndexSet<_, _>)| {
            let mut code = Vec::new();
            for destination in destinations {
                let at = self.start.offset(offset + code.len() as u64);
                code.extend((self.veneers?.write)(at, destination)?);
            }
            Some((Place { segment: Segment::Code, offset }, code))
        };
        self.used.into_iter().map(write).collect()
    }
}
