//! Systems other than Linux have no perf, and so no writer.

use jitscope_debug_object::Symbolizer;

use super::format::{IsFree, PerfFormat};
use crate::Error;

pub(super) enum Writer {}

impl Writer {
    pub(super) fn format(&self) -> PerfFormat {
        match *self {}
    }

    pub(super) fn create(_: PerfFormat) -> Result<Self, Error> {
        Err(Error::Unsupported("reporting to Linux perf"))
    }

    pub(super) fn try_report(&mut self, _: &Symbolizer, _: IsFree<'_>) -> bool {
        match *self {}
    }
}
