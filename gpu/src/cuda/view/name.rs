//! How a GPU thread is named to a debugger.

use std::fmt;

use crate::cuda::state::Triple;
use crate::cuda::summary::ThreadIndex;
use crate::input::Escaped;

pub struct ThreadName<'a> {
    pub kernel: Option<&'a str>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Its device, SM, warp and lane.
    pub place: [u32; 4],
    pub is_active: bool,
}

impl fmt::Display for ThreadName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernel = Escaped(self.kernel.and_then(|name| name.split('(').next()).unwrap_or("??"));
        let index = ThreadIndex { block: Triple(self.block), thread: Triple(self.thread) };
        let [device, sm, warp, lane] = self.place;
        let state = if self.is_active { "" } else { ", diverged" };
        write!(out, "{kernel} {index}, device {device} SM {sm} warp {warp} lane {lane}{state}")
    }
}
