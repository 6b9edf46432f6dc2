//! What a writer of perf files is asked for and given.

use std::ops::Range;

use crate::Address;

/// A file that tells Linux perf about JIT-compiled code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PerfFormat {
    /// `/tmp/perf-PID.map`: names only, which `perf report` reads with no further step.
    Map,
    /// `jit-PID.dump` in `$JITDUMPDIR` or the current folder: names, lines and the code itself.
    /// Record with `perf record -k mono`, and run `perf inject --jit` before the report.
    Jitdump,
}

/// Says whether nothing is registered in a range.
pub(super) type IsFree<'a> = &'a dyn Fn(&Range<Address>) -> bool;
