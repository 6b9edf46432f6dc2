//! The code that only perf files name, and whether a breakpoint is waiting for more of it.

use jitscope_inspect::sources::perf::PerfFiles;

use crate::client::ClientConfig;
use crate::loaded_files::LoadedFiles;

/// Engines open their files as they start. A program that has none after so many stops at system calls
/// is spared more.
const FIRST_STOPS: u32 = 2048;

pub(crate) struct Records {
    pub(crate) files: PerfFiles,
    stops_left: u32,
}

impl Records {
    pub(crate) fn new(files: PerfFiles) -> Self {
        Self { files, stops_left: FIRST_STOPS }
    }

    /// Whether the program must stop at its system calls, for the sake of a breakpoint that is not in
    /// one of its `loaded` files.
    pub(crate) fn are_awaited(&self, client: &ClientConfig, loaded: &LoadedFiles) -> bool {
        (self.files.exist() || self.stops_left > 0)
            && client
                .script
                .as_ref()
                .is_some_and(|it| it.has_breakpoint_outside(|at| loaded.at(at).is_some()))
    }

    pub(crate) fn count(&mut self, stops: u32) {
        self.stops_left = self.stops_left.saturating_sub(stops);
    }
}
