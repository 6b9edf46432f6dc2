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

/// `struct jit_descriptor`.
pub(crate) const DESCRIPTOR_SIZE: usize = 24;

/// Bytes that the server has sent.
struct Window {
    source: Source,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// Returns how many bytes it has from `address` on, if any.
    fn read(&self, source: Source, address: u64, into: &mut [u8]) -> Option<usize> {
        let rest = self.bytes.get(address.checked_sub(self.start)? as usize..)?;
        let length = rest.len().min(into.len());
        (source == self.source && length > 0)
            .then(|| into[..length].copy_from_slice(&rest[..length]))?;
        Some(length)
    }
}

pub(crate) struct Synthetic {
    pub(crate) range: Range<u64>,
    /// What gdb is to read, once, in place of a descriptor.
    descriptor: Option<Window>,
    /// The rest of the entry that was last read from. gdb reads each in many small pieces.
    entry: Option<Window>,
}

impl Synthetic {
    pub(crate) fn new(range: Range<u64>) -> Self {
        Self { range, descriptor: None, entry: None }
    }

    /// Returns how many bytes there were. `None` leaves the read to the kernel.
    pub(crate) fn read(
        &mut self,
        link: &mut Link,
        source: Source,
        address: u64,
        into: &mut [u8],
    ) -> Option<usize> {
        if let Some(length) = self.descriptor.as_ref().and_then(|it| it.read(source, address, into))
        {
            self.descriptor
                .take_if(|it| address + length as u64 == it.start + DESCRIPTOR_SIZE as u64);
            return Some(length);
        } else if !self.range.contains(&address) {
            return None;
        }
        self.entry.as_ref().and_then(|entry| entry.read(source, address, into)).or_else(|| {
            link.introduce_children();
            link.ask(&Request::Read { pid: source.process(link)?, address });
            let bytes = std::mem::take(&mut link.reply.bytes);
            self.entry.insert(Window { source, start: address, bytes }).read(source, address, into)
        })
    }

    /// Takes the server's answer for the descriptor at `address`.
    pub(crate) fn keep_descriptor(&mut self, source: Source, address: u64, answer: &[u8]) {
        if let Some((descriptor, entry)) = answer.split_first_chunk::<DESCRIPTOR_SIZE>() {
            let relevant = u64::from_ne_bytes(descriptor.as_chunks().0[1]);
            self.descriptor = Some(Window { source, start: address, bytes: descriptor.into() });
            self.entry = Some(Window { source, start: relevant, bytes: entry.into() });
        }
    }

    /// The entries may have changed.
    pub(crate) fn invalidate(&mut self) {
        (self.descriptor, self.entry) = (None, None);
    }
}
