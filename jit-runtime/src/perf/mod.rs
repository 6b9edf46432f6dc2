//! Telling Linux perf about code that no file on disk describes.
//!
//! perf reads what a process wrote down after the run. A failure to write cannot be the fault of
//! the code being registered, so it is logged and ends the reporting, and the registration stands.

mod jitdump;
mod kept_file;
mod map;

use std::io;

use jitscope_debug_object::Symbolizer;

use self::jitdump::{IsFree, Jitdump};
use self::map::Map;
use crate::Error;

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

enum Output {
    Map(Map),
    Jitdump(Jitdump),
}

struct Writer {
    format: PerfFormat,
    /// The process that the file is named after.
    process: u32,
    output: Output,
}

impl Writer {
    fn create(format: PerfFormat) -> Result<Self, Error> {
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
    fn try_report(&mut self, code: &Symbolizer, is_free: IsFree<'_>) -> bool {
        let format = self.format;
        let warn =
            |error: &io::Error| tracing::warn!(?format, %error, "perf will miss code from now on");
        self.report(code, is_free).inspect_err(warn).is_ok()
    }
}

pub(crate) struct Perf(Vec<Writer>);

impl Perf {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn is_enabled(&self) -> bool {
        !self.0.is_empty()
    }

    /// Starts a file with the code that is `registered` already, unless there is one.
    pub(crate) fn enable(
        &mut self,
        format: PerfFormat,
        mut registered: impl Iterator<Item = Symbolizer>,
        is_free: IsFree<'_>,
    ) -> Result<(), Error> {
        if self.0.iter().all(|writer| writer.format != format) {
            let mut writer = Writer::create(format)?;
            if registered.all(|code| writer.try_report(&code, is_free)) {
                self.0.push(writer);
            }
        }
        Ok(())
    }

    pub(crate) fn report(&mut self, code: &Symbolizer, is_free: IsFree<'_>) {
        self.0.retain_mut(|writer| writer.try_report(code, is_free));
    }
}
