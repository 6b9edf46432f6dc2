//! Telling Linux perf about code that no file on disk describes.
//!
//! perf reads what a process wrote down after the run. A failure to write cannot be the fault of
//! the code being registered, so it is logged and ends the reporting, and the registration stands.

#[cfg(not(target_os = "linux"))]
mod absent;
mod format;
#[cfg(target_os = "linux")]
mod jitdump;
#[cfg(target_os = "linux")]
mod kept_file;
#[cfg(target_os = "linux")]
mod map;
#[cfg(target_os = "linux")]
mod writer;

use jitscope_debug_object::Symbolizer;

#[cfg(not(target_os = "linux"))]
use self::absent::Writer;
use self::format::IsFree;
pub use self::format::PerfFormat;
#[cfg(target_os = "linux")]
use self::writer::Writer;
use crate::Error;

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
        if self.0.iter().all(|writer| writer.format() != format) {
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
