//! Addresses in the executor, and the three segments that a link's memory is made of.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// An address in the executor's process, which need not be this one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExecutorAddr(pub u64);

impl ExecutorAddr {
    /// The address `bytes` further on. It wraps, as address arithmetic on the machine does.
    #[must_use]
    pub fn offset(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl fmt::Display for ExecutorAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for ExecutorAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A kind of memory, by its final protection. None is both writable and executable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Segment {
    /// Readable and executable.
    Code,
    /// Readable.
    ReadOnly,
    /// Readable and writable.
    Data,
}

impl Segment {
    /// Every segment, in address order.
    pub const ALL: [Self; 3] = [Self::Code, Self::ReadOnly, Self::Data];
}

/// One value for each [`Segment`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segments<T>([T; 3]);

impl<T> Segments<T> {
    /// Asks `value` about each segment in turn.
    pub fn from_fn(value: impl FnMut(Segment) -> T) -> Self {
        Self(Segment::ALL.map(value))
    }
}

impl<T> Index<Segment> for Segments<T> {
    type Output = T;

    fn index(&self, segment: Segment) -> &T {
        &self.0[segment as usize]
    }
}

impl<T> IndexMut<Segment> for Segments<T> {
    fn index_mut(&mut self, segment: Segment) -> &mut T {
        &mut self.0[segment as usize]
    }
}

/// A position in a link's memory, which is known before that memory has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// Which segment.
    pub segment: Segment,
    /// Bytes from the start of the segment.
    pub offset: u64,
}

impl Place {
    /// The place `bytes` further on.
    #[must_use]
    pub fn offset(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}
