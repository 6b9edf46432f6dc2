//! Places in the process that runs the code, which need not be this one.

use std::fmt;

/// An address in the process that runs the code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// Zero.
    pub const NULL: Self = Self(0);
}

/// It wraps, because the operands may come from a damaged process.
impl std::ops::Add<u64> for Address {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

/// It wraps too.
impl std::ops::Sub<u64> for Address {
    type Output = Self;

    fn sub(self, offset: u64) -> Self {
        Self(self.0.wrapping_sub(offset))
    }
}

/// As a string, because many JSON readers round numbers beyond 2⁵³.
#[cfg(feature = "serde")]
impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl From<u64> for Address {
    fn from(address: u64) -> Self {
        Self(address)
    }
}

impl From<usize> for Address {
    fn from(address: usize) -> Self {
        Self(address as u64)
    }
}

impl<T> From<*const T> for Address {
    fn from(pointer: *const T) -> Self {
        pointer.addr().into()
    }
}

impl<T> From<*mut T> for Address {
    fn from(pointer: *mut T) -> Self {
        pointer.addr().into()
    }
}
