//! The numbers that name things in a traced program, each with a type of its own.

pub(crate) use jitscope_debug_object::Address;
pub(crate) use jitscope_inspect::process::{Pid, ThreadId, Tid};

/// For what is no process, and beyond Linux's range: lldb would load the program of one that it can
/// find on its machine.
pub(crate) const NO_PROCESS: Pid = Pid(1 << 23);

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
