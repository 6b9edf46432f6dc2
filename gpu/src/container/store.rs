//! The bytes that hold containers, from which an image is fetched only while it is needed.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use jitscope_debug_object::Address;

use super::decompress::{Method, decompress};
use crate::input::{Budget, Memory, ReadError, slice};

/// A range of a store.
pub type Span = Range<u64>;

/// Part of `span`, by an untrusted offset and size.
pub(super) fn part(span: &Span, offset: u64, size: u64) -> Option<Span> {
    let start = span.start.checked_add(offset)?;
    Some(start..start.checked_add(size).filter(|&end| end <= span.end)?)
}

pub(super) fn length(span: &Span) -> u64 {
    span.end - span.start
}

/// A compressed stream, which ends at or before the end of its span.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Packed {
    pub(super) span: Span,
    pub(super) method: Method,
    pub(super) plain_size: u64,
}

/// Where an image is.
#[derive(Clone, Debug)]
pub struct Place {
    /// If there is such a stream, the span is of what that decompresses to.
    pub(super) packed: Option<Packed>,
    pub(super) span: Span,
}

impl Place {
    pub(super) fn plain(span: Span) -> Self {
        Self { packed: None, span }
    }
}

pub(super) struct Decompressed {
    packed: Packed,
    pub(super) bytes: Vec<u8>,
    /// Where the stream turned out to end.
    pub(super) end: u64,
}

pub struct Store<M> {
    pub memory: M,
    /// Neighbouring images often share a stream.
    last: Mutex<Option<Arc<Decompressed>>>,
}

impl<M: Memory> Store<M> {
    pub fn new(memory: M) -> Self {
        Self { memory, last: Mutex::new(None) }
    }

    pub fn fetch(&self, place: &Place, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        let (start, size) = (place.span.start, length(&place.span));
        let Some(packed) = &place.packed else {
            return (&self.memory as &dyn Memory).copy(Address(start), size, budget);
        };
        let plain = self.plain(packed, budget)?;
        let image = slice(&plain.bytes, start, size).ok_or(ReadError::Truncated("an image"))?;
        budget.spend(size).map(|_| image.to_vec())
    }

    /// Lets go of the last stream.
    pub fn release(&self) {
        *self.last.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub(super) fn plain(
        &self,
        packed: &Packed,
        budget: &mut Budget,
    ) -> Result<Arc<Decompressed>, ReadError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plain) = last.take().filter(|plain| plain.packed == *packed) {
            return Ok(Arc::clone(last.insert(plain)));
        }
        let mut stream = BufReader::new(Stream { memory: &self.memory, rest: packed.span.clone() });
        let bytes = decompress(packed.method, &mut stream, packed.plain_size, budget)?;
        let end = stream.get_ref().rest.start - stream.buffer().len() as u64;
        Ok(Arc::clone(last.insert(Arc::new(Decompressed { packed: packed.clone(), bytes, end }))))
    }

    /// The first bytes of `span`: `limit` of them, or as many as it has.
    pub fn head(&self, span: &Span, limit: u64) -> Result<Vec<u8>, ReadError> {
        let mut bytes = vec![0; length(span).min(limit) as usize];
        self.memory.read(Address(span.start), &mut bytes).map(|()| bytes)
    }
}

struct Stream<'a> {
    memory: &'a dyn Memory,
    rest: Span,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = length(&self.rest).min(buffer.len() as u64) as usize;
        self.memory
            .read(Address(self.rest.start), &mut buffer[..size])
            .map_err(io::Error::other)?;
        self.rest.start += size as u64;
        Ok(size)
    }
}
