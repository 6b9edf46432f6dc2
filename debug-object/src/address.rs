//! Places in the process that runs the code, which need not be this one.

use std::fmt;

/// An address in the process that runs the code.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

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
