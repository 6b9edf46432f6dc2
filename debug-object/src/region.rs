//! The ranges of memory that are described.

use std::ops::Range;

use crate::{Address, Error};

/// What a region of memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RegionKind {
    /// Instructions.
    Code,
    /// Constants.
    ReadOnly,
    /// Variables.
    Data,
    /// Instructions that only lead to a function, which a debugger steps through.
    Stubs,
}

impl RegionKind {
    /// In the order of their numbers in the encoding.
    pub(crate) const ALL: [Self; 4] = [Self::Code, Self::ReadOnly, Self::Data, Self::Stubs];

    /// Whether it holds instructions.
    pub fn is_code(self) -> bool {
        matches!(self, Self::Code | Self::Stubs)
    }
}

/// A range of memory that a debug object or an ELF file describes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// What lies there.
    pub kind: RegionKind,
    /// Where it lies.
    pub range: Range<Address>,
}

impl Region {
    pub(crate) fn size(&self) -> u64 {
        self.range.end.0 - self.range.start.0
    }
}

/// Sorts `regions` by address, and refuses empty and overlapping ones.
pub(crate) fn sort_regions(regions: &mut [Region]) -> Result<(), Error> {
    // Debuggers take address zero to mean "discarded by the linker".
    let is_invalid = |region: &&Region| region.range.is_empty() || region.range.start.0 == 0;
    if let Some(region) = regions.iter().find(is_invalid) {
        return Err(Error::InvalidRange(region.range.clone()));
    }
    regions.sort_by_key(|region| region.range.start);
    match regions.array_windows().find(|[low, high]| low.range.end > high.range.start) {
        Some([low, high]) => Err(Error::Overlap(high.range.clone(), low.range.clone())),
        None => Ok(()),
    }
}

/// The index of the sorted region that holds `address`, or else ends there, as an end marker does.
pub(crate) fn find_region(regions: &[Region], address: Address) -> Option<usize> {
    let index = regions.partition_point(|region| region.range.start <= address).checked_sub(1)?;
    (address <= regions[index].range.end).then_some(index)
}
