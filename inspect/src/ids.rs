//! The numbers that name things in another program, each with a type of its own.

use std::fmt;

/// A process. Linux gives it the number of its first thread, the *leader*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub i32);

impl Pid {
    pub fn leader(self) -> Tid {
        Tid(self.0)
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A thread. The number is unique across processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tid(pub i32);

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId {
    pub pid: Pid,
    pub tid: Tid,
}

impl ThreadId {
    pub fn leader_of(pid: Pid) -> Self {
        Self { pid, tid: pid.leader() }
    }
}

/// An address in another program. Arithmetic wraps, because the operands come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl std::ops::Add<u64> for Address {
    type Output = Self;

    fn add(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

impl std::ops::Sub<u64> for Address {
    type Output = Self;

    fn sub(self, offset: u64) -> Self {
        Self(self.0.wrapping_sub(offset))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl Address {
    pub const NULL: Self = Self(0);
}

/// As a string, because many JSON readers round numbers beyond 2⁵³.
impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
