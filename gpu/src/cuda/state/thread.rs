//! A thread, and where its registers and memory are kept.

use super::rows::{Block, Grid, Lane, Sm, Triple, Warp, Windows};
use super::sections::{Kind, Row};
use crate::cuda::thread_state::{Bank, Space};

pub(super) const GLOBAL: [Kind; 2] = [Kind::Global, Kind::Managed];

/// How far the windows onto shared and local memory reach.
const WINDOW_SIZE: u64 = 1 << 24;

#[derive(Clone, Copy)]
pub(crate) struct Thread {
    pub(crate) sm: Sm,
    pub(crate) grid: Grid,
    pub(crate) block: Block,
    pub(crate) warp: Warp,
    pub(crate) lane: Lane,
}

impl Thread {
    /// Tells it from every other, in the order in which a programmer would list them.
    pub(crate) fn key(&self) -> (u32, u64, Triple, Triple) {
        (self.sm.device, self.grid.id, self.block.index, self.lane.thread)
    }

    pub(crate) fn shares_warp(&self, other: &Self) -> bool {
        self.warp.row == other.warp.row
    }

    /// What a generic address stands for.
    pub(crate) fn resolve(&self, address: u64) -> (Space, u64) {
        let Windows { shared, local } = self.grid.windows;
        let within = |(space, base): (Space, u64)| {
            Some((space, address.checked_sub(base).filter(|&it| base != 0 && it < WINDOW_SIZE)?))
        };
        let windows = [(Space::Shared, shared), (Space::Local, local)];
        windows.into_iter().find_map(within).unwrap_or((Space::Generic, address))
    }

    /// Which sections could hold an address, and what they would call it.
    pub(super) fn locate(&self, space: Space, address: u64) -> (Row, &'static [Kind], u64) {
        match if space == Space::Generic { self.resolve(address) } else { (space, address) } {
            (Space::Generic, at) => (Row::default(), &GLOBAL, at),
            (Space::Shared, at) => (self.block.row, &[Kind::Shared], at),
            (Space::Local, at) => (self.lane.row, &[Kind::Local], at),
            (Space::Parameter, at) => {
                (self.grid.row, &[Kind::Parameters], at.wrapping_sub(self.grid.parameters))
            }
        }
    }
}

impl Bank {
    pub(super) fn locate(self, thread: &Thread) -> (Row, Kind) {
        match self {
            Self::General => (thread.lane.row, Kind::Registers),
            Self::Predicate => (thread.lane.row, Kind::Predicates),
            Self::Uniform => (thread.warp.row, Kind::UniformRegisters),
            Self::UniformPredicate => (thread.warp.row, Kind::UniformPredicates),
        }
    }
}
