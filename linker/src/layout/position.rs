//! Places in the output, and the space that they are taken from.

use jitscope_rpc_schema::{Extent, Place};

use crate::input::{Relocation, SectionId};
use crate::resolve::ObjectId;

/// A position in the output.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Position {
    Memory(Place),
    /// In the link's thread-local block.
    Tls(u64),
}

impl Position {
    pub(crate) fn offset(self, bytes: u64) -> Self {
        match self {
            Self::Memory(place) => Self::Memory(place.offset(bytes)),
            Self::Tls(offset) => Self::Tls(offset.wrapping_add(bytes)),
        }
    }
}

/// Input bytes that stay together, and the relocations in them.
pub(crate) struct Chunk<'a> {
    pub(crate) object: ObjectId,
    pub(crate) section: SectionId,
    /// Where `bytes` starts in the section.
    pub(crate) start: u64,
    pub(crate) bytes: &'a [u8],
    pub(crate) relocations: &'a [Relocation],
    pub(crate) to: Position,
}

/// Space that grows at its end.
#[derive(Clone, Copy, Default)]
pub(crate) struct Area {
    pub(crate) extent: Extent,
    /// Beyond this, all is zero.
    pub(crate) filled: u64,
}

impl Area {
    /// Sizes saturate, so that one check afterwards catches any that is absurd.
    pub(crate) fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let start = self.extent.size.checked_next_multiple_of(align).unwrap_or(u64::MAX);
        self.extent =
            Extent { size: start.saturating_add(size), align: self.extent.align.max(align) };
        start
    }

    pub(crate) fn fill(&mut self, size: u64, align: u64) -> u64 {
        let start = self.reserve(size, align);
        self.filled = self.extent.size;
        start
    }
}
