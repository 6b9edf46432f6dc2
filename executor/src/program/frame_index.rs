//! An `.eh_frame_hdr` that grows: the sorted table in which unwinders that know only the loader's
//! files look for a function's rules.

use jitscope_debug_object::{Address, index_eh_frame};

use super::region::MappedRegion;

const FIRST_TABLE: u64 = 4;
const COUNT: u64 = 8;
const ENTRIES: u64 = 12;

/// No FDE is smaller.
const LEAST_FDE: u64 = 16;

pub(super) struct FrameIndex {
    region: MappedRegion,
    count: u32,
}

impl FrameIndex {
    /// The size that is enough for the FDEs among so many bytes of `constants`.
    pub(super) fn size_for(constants: u64) -> u64 {
        ENTRIES + 8 * (constants / LEAST_FDE)
    }

    pub(super) fn new(mut region: MappedRegion) -> Self {
        use gimli::constants::{
            DW_EH_PE_datarel, DW_EH_PE_pcrel, DW_EH_PE_sdata4, DW_EH_PE_udata4,
        };
        let [table, entries] = [DW_EH_PE_pcrel, DW_EH_PE_datarel].map(|it| it | DW_EH_PE_sdata4);
        // Until there is a table, the count of zero stands for an empty one.
        region.write(0, &[1, table.0, DW_EH_PE_udata4.0, entries.0]);
        region.write(FIRST_TABLE, &[(COUNT - FIRST_TABLE) as u32]);
        Self { region, count: 0 }
    }

    pub(super) fn can_hold(&self, constants: u64) -> bool {
        8 * u64::from(self.count) + Self::size_for(constants) <= self.region.size()
    }

    /// Adds the FDEs of the `.eh_frame` that lies at `start`, if it can be read.
    pub(super) fn add(&mut self, start: u64, table: &[u8]) {
        let origin = self.region.start();
        let distance = |address: u64| i32::try_from(address.wrapping_sub(origin) as i64).ok();
        let fdes = index_eh_frame(table, Address(start)).into_iter().flatten();
        let mut entries: Vec<_> =
            fdes.filter_map(|(code, fde)| distance(code.start.0).zip(distance(fde.0))).collect();
        if self.count == 0 && !entries.is_empty() {
            self.region.publish(FIRST_TABLE, start.wrapping_sub(origin + FIRST_TABLE) as u32);
        }
        // New code nearly always lies above the old, and then nothing moves under a reader.
        let lowest = entries.iter().min().map_or(i32::MAX, |(function, _)| *function);
        let (count, mut kept) = (self.count + entries.len() as u32, self.count);
        while let Some(last) =
            kept.checked_sub(1).map(|it| self.entry(it)).filter(|it| it.0 > lowest)
        {
            entries.push(last);
            kept -= 1;
        }
        entries.sort();
        let words: Vec<_> =
            entries.iter().map(|&(function, fde)| [function as u32, fde as u32]).collect();
        self.region.write(ENTRIES + 8 * u64::from(kept), &words);
        self.count = count;
        self.region.publish(COUNT, count);
    }

    fn entry(&self, index: u32) -> (i32, i32) {
        let word = |at| self.region.item::<u32>(ENTRIES as u32 / 4 + 2 * index + at) as i32;
        (word(0), word(1))
    }
}
