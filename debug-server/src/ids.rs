//! The numbers that name things in a traced program, each with a type of its own.

use std::fmt;

/// A process. Linux gives it the number of its first thread, the *leader*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pid(pub(crate) i32);

impl Pid {
    pub(crate) fn leader(self) -> Tid {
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
pub(crate) struct Tid(pub(crate) i32);

impl fmt::Display for Tid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A thread and its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadId {
    pub(crate) pid: Pid,
    pub(crate) tid: Tid,
}

impl ThreadId {
    pub(crate) fn leader_of(pid: Pid) -> Self {
        Self { pid, tid: pid.leader() }
    }
}

/// Some threads. A missing part stands for any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Threads {
    pub(crate) pid: Option<Pid>,
    pub(crate) tid: Option<Tid>,
}

impl Threads {
    pub(crate) fn contains(self, thread: ThreadId) -> bool {
        self.pid.is_none_or(|pid| pid == thread.pid) && self.tid.is_none_or(|tid| tid == thread.tid)
    }
}

impl From<ThreadId> for Threads {
    fn from(thread: ThreadId) -> Self {
        Self { pid: Some(thread.pid), tid: Some(thread.tid) }
    }
}

/// An address in a traced program. Arithmetic wraps, because the operands come from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address(pub(crate) u64);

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

/// A signal, by Linux's number: 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) i32);

impl Signal {
    pub(crate) const INT: Self = Self(libc::SIGINT);
    pub(crate) const KILL: Self = Self(libc::SIGKILL);
    pub(crate) const STOP: Self = Self(libc::SIGSTOP);
    pub(crate) const TRAP: Self = Self(libc::SIGTRAP);
}

/// A set of signals, laid out as the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SignalSet(pub(crate) u64);

impl SignalSet {
    pub(crate) fn all_but(signals: impl IntoIterator<Item = Signal>) -> Self {
        Self(!Self::from_iter(signals).0)
    }

    pub(crate) fn contains(self, signal: Signal) -> bool {
        self.0 & Self::bit(signal) != 0
    }

    fn bit(signal: Signal) -> u64 {
        if (1..=64).contains(&signal.0) { 1 << (signal.0 - 1) } else { 0 }
    }
}

impl FromIterator<Signal> for SignalSet {
    fn from_iter<I: IntoIterator<Item = Signal>>(signals: I) -> Self {
        Self(signals.into_iter().fold(0, |set, signal| set | Self::bit(signal)))
    }
}
