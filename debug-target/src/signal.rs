//! Signals, as Linux numbers and describes them.

/// A signal, by Linux's number: 1 to 64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub i32);

impl Signal {
    pub const INT: Self = Self(libc::SIGINT);
    pub const KILL: Self = Self(libc::SIGKILL);
    pub const STOP: Self = Self(libc::SIGSTOP);
    pub const TRAP: Self = Self(libc::SIGTRAP);
}

/// A set of signals, laid out as the kernel's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalSet(pub u64);

impl SignalSet {
    pub fn all_but(signals: impl IntoIterator<Item = Signal>) -> Self {
        Self(!Self::from_iter(signals).0)
    }

    pub fn contains(self, signal: Signal) -> bool {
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

/// A `siginfo_t`.
#[derive(Clone, Copy)]
pub struct SignalInfo(pub [u8; 128]);

impl SignalInfo {
    pub fn signal(&self) -> Signal {
        Signal(self.field(0))
    }

    pub fn code(&self) -> i32 {
        self.field(8)
    }

    /// Whether this process sent the signal to one thread.
    pub fn is_ours(&self) -> bool {
        self.code() == libc::SI_TKILL && self.sender() == std::process::id()
    }

    /// The process that sent it, for the signals that have one.
    pub fn sender(&self) -> u32 {
        self.field(16).cast_unsigned()
    }

    /// The address at fault, for the signals that have one.
    pub fn address(&self) -> u64 {
        u64::from_ne_bytes(std::array::from_fn(|index| self.0[16 + index]))
    }

    fn field(&self, offset: usize) -> i32 {
        i32::from_ne_bytes(std::array::from_fn(|index| self.0[offset + index]))
    }
}

/// How a thread or process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(Signal),
    CoreDump(Signal),
}

impl Exit {
    pub fn from_status(status: i32) -> Self {
        if libc::WIFSIGNALED(status) && libc::WCOREDUMP(status) {
            Self::CoreDump(Signal(libc::WTERMSIG(status)))
        } else if libc::WIFSIGNALED(status) {
            Self::Signal(Signal(libc::WTERMSIG(status)))
        } else {
            Self::Code(libc::WEXITSTATUS(status) as u8)
        }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) | Self::CoreDump(signal) => {
                write!(f, "terminated with signal {}", signal.0)
            }
        }
    }
}
