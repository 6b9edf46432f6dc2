//! How often a large structure in a live process is read in full.
//!
//! A debugger may stop thousands of times a second. At most stops a source reads only what shows a
//! sign of change. That misses a thing that has been replaced by its like at the same address, so
//! everything is read again once enough time has passed to pay for it.

use std::time::{Duration, Instant};

/// So many reads cost less than the stop itself.
const FEW_READS: usize = 64;

/// About twenty times what a read takes.
const INTERVAL_PER_READ: Duration = Duration::from_micros(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Depth {
    Changes,
    Everything,
}

#[derive(Default)]
pub(super) struct Pace {
    last_full_look: Option<Instant>,
}

impl Pace {
    /// How deep to look now, if everything would take this many `reads`.
    pub(super) fn depth(&self, reads: usize) -> Depth {
        let interval = INTERVAL_PER_READ * reads.try_into().unwrap_or(u32::MAX);
        let is_recent = self.last_full_look.is_some_and(|at| at.elapsed() < interval);
        if is_recent && reads > FEW_READS { Depth::Changes } else { Depth::Everything }
    }

    pub(super) fn finished(&mut self, depth: Depth) {
        if depth == Depth::Everything {
            self.last_full_look = Some(Instant::now());
        }
    }
}
