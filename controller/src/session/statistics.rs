//! Counts and times, for `--stats` and benchmarks.

use std::time::{Duration, Instant};

/// What a [`Session`](crate::Session) has done so far.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Links committed. A lazy module makes many.
    pub links: u64,
    /// Objects in them, archive members included.
    pub objects: u64,
    /// Bytes of code shipped.
    pub code_bytes: u64,
    /// Bytes of constants, tables and initialised variables shipped.
    pub data_bytes: u64,
    /// Bytes of debug objects shipped.
    pub debug_bytes: u64,
    /// Requests to the executor, wherever it is. Several that travel together count as one.
    pub round_trips: u64,
    /// Calls of `__jit_debug_register_code` in the executor's process, as of the last link, unload
    /// or flush.
    pub rendezvous: u64,
    /// Entries on its `__jit_debug_descriptor` list at that time.
    pub entries: u64,
    /// Memory that its debug objects took at that time.
    pub registered_bytes: u64,
    /// Time spent parsing objects and resolving symbols.
    pub resolve_time: Duration,
    /// Time spent laying out sections and tables.
    pub layout_time: Duration,
    /// Time that the executor took to load libraries, find symbols and reserve memory.
    pub prepare_time: Duration,
    /// Time spent relocating, and merging debug information.
    pub relocate_time: Duration,
    /// Time that the executor took to install and register.
    pub commit_time: Duration,
}

impl Statistics {
    /// Adds what a link has shipped, and the time of its later phases.
    pub(super) fn add_cost(&mut self, cost: &Self) {
        self.code_bytes += cost.code_bytes;
        self.data_bytes += cost.data_bytes;
        self.debug_bytes += cost.debug_bytes;
        self.prepare_time += cost.prepare_time;
        self.relocate_time += cost.relocate_time;
        self.commit_time += cost.commit_time;
    }
}

/// Runs one phase inside `span`, and adds its time to `total`.
pub(super) fn timed<T>(total: &mut Duration, span: tracing::Span, phase: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = span.in_scope(phase);
    *total += start.elapsed();
    result
}
