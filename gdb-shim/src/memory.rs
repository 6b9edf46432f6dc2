//! Memory that only the server has.

use std::ffi::c_int;
use std::fs;
use std::ops::Range;

use crate::link::Link;
use crate::wire::{Pid, Request, Tid};

/// How gdb names the memory that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    File(c_int),
    Thread(Tid),
}

impl Source {
    /// The first thread or process in a path such as `/proc/12/task/13/mem`.
    pub(crate) fn thread(self) -> Option<Tid> {
        match self {
            Self::Thread(tid) => Some(tid),
            Self::File(descriptor) => {
                let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
                let inner = path.to_str()?.strip_prefix("/proc/")?.strip_suffix("/mem")?;
                inner.split('/').next()?.parse().ok()
            }
        }
    }

    pub(crate) fn process(self, link: &Link) -> Option<Pid> {
        link.process_of(self.thread()?)
    }
}

pub(crate) struct Synthetic {
    pub(crate) range: Range<u64>,
    /// The rest of the entry that was last read from. gdb reads each in many small pieces.
    cached: Option<(Source, u64, Vec<u8>)>,
}

impl Synthetic {
    pub(crate) fn new(range: Range<u64>) -> Self {
        Self { range, cached: None }
    }

    /// Returns how many bytes there were. `None` leaves the read to the kernel.
    pub(crate) fn read(
        &mut self,
        link: &mut Link,
        source: Source,
        address: u64,
        into: &mut [u8],
    ) -> Option<usize> {
        if self.cached(source, address).is_none() {
            link.introduce_children();
            link.ask(&Request::Read { pid: source.process(link)?, address });
            self.keep(source, address, std::mem::take(&mut link.reply.bytes));
        }
        let bytes = self.cached(source, address)?;
        let length = bytes.len().min(into.len());
        into[..length].copy_from_slice(&bytes[..length]);
        Some(length)
    }

    pub(crate) fn keep(&mut self, source: Source, address: u64, bytes: Vec<u8>) {
        self.cached = Some((source, address, bytes));
    }

    fn cached(&self, source: Source, address: u64) -> Option<&[u8]> {
        let (_, start, bytes) = self.cached.as_ref().filter(|cached| cached.0 == source)?;
        bytes.get(address.checked_sub(*start)? as usize..).filter(|rest| !rest.is_empty())
    }

    /// The entries may have changed.
    pub(crate) fn invalidate(&mut self) {
        self.cached = None;
    }
}
