//! One perf file, of either format.

use std::io;

use jitscope_debug_object::Symbolizer;

use super::format::{IsFree, PerfFormat};
use super::jitdump::Jitdump;
use super::map::Map;
use crate::Error;

enum Output {
    Map(Map),
    Jitdump(Jitdump),
}

pub(super) struct Writer {
    format: PerfFormat,
    /// The process that the file is named after.
    process: u32,
    output: Output,
}

impl Writer {
    pub(super) fn format(&self) -> PerfFormat {
        self.format
    }

    pub(super) fn create(format: PerfFormat) -> Result<Self, Error> {
        let process = std::process::id();
        let output = match format {
            PerfFormat::Map => Output::Map(Map::open(process)?),
            PerfFormat::Jitdump => Output::Jitdump(Jitdump::create(process)?),
        };
        Ok(Self { format, process, output })
    }

    fn report(&mut self, code: &Symbolizer, is_free: IsFree<'_>) -> io::Result<()> {
        // A forked child needs a file of its own.
        if self.process != std::process::id() {
            *self = Self::create(self.format).map_err(io::Error::other)?;
        }
        match &mut self.output {
            Output::Map(map) => map.report(code),
            Output::Jitdump(jitdump) => jitdump.report(code, is_free),
        }
    }

    /// Reports, and says whether to go on.
    pub(super) fn try_report(&mut self, code: &Symbolizer, is_free: IsFree<'_>) -> bool {
        let format = self.format;
        let warn =
            |error: &io::Error| tracing::warn!(?format, %error, "perf will miss code from now on");
        self.report(code, is_free).inspect_err(warn).is_ok()
    }
}
