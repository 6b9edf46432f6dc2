//! What a client can ask threads to do, and what it can be told about them.

use std::ops::Range;
use std::path::PathBuf;

use crate::breakpoint::Watch;
use crate::ids::{Address, Pid, Signal, SignalSet, ThreadId, Tid};
use crate::sys::signals::Exit;

/// How a thread is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    Continue,
    /// One instruction, and more for as long as the program counter stays in the range.
    Step(Range<Address>),
}

impl Motion {
    pub(crate) const ONE_STEP: Self = Self::Step(Address(0)..Address(0));
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Run(Motion, Option<Signal>),
    Pause,
}

/// Why a thread stopped, or what else became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Its process was just launched or attached to, or was left so by an earlier client.
    Started,
    /// For no reason of its own.
    Paused,
    Interrupted,
    Signal(Signal),
    /// A signal that the client asked for and the server had to send has arrived. Never reported.
    Delivery(Signal),
    Step,
    /// The program counter has been set back to this address.
    Breakpoint(Address),
    /// One debug register fired.
    Hardware(Watch),
    SyscallEntry(u64),
    SyscallReturn(u64),
    Fork(Pid),
    Vfork(Pid),
    VforkDone,
    Exec(PathBuf),
    ThreadCreated,
    /// It has made this thread, which has not run yet.
    Cloned(Tid),
    ThreadExited(Exit),
    Exited(Exit),
    /// Every thread that was running has ended, and others remain.
    NoneRunning,
}

impl Reason {
    pub(crate) fn child(&self) -> Option<Pid> {
        match *self {
            Self::Fork(child) | Self::Vfork(child) => Some(child),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stop {
    pub(crate) thread: ThreadId,
    pub(crate) reason: Reason,
}

impl Stop {
    /// Whether this is how the client learns that `thread` is stopped.
    pub(crate) fn concerns(&self, thread: ThreadId) -> bool {
        (self.thread == thread && self.reason != Reason::NoneRunning)
            || self.reason.child() == Some(thread.pid)
            || self.reason == Reason::Cloned(thread.tid)
    }
}

/// The system calls to stop at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Syscalls {
    #[default]
    None,
    All,
    Only(Vec<u64>),
}

impl Syscalls {
    pub(crate) fn contains(&self, number: u64) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Only(numbers) => numbers.contains(&number),
        }
    }
}

/// What the client wants to hear of one thread. gdb asks while it steps that thread over a breakpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadOptions {
    pub(crate) clones: bool,
    pub(crate) exit: bool,
}

impl ThreadOptions {
    pub(crate) const ALL_BITS: u8 = 3;

    pub(crate) fn from_bits(bits: u8) -> Option<Self> {
        (bits <= Self::ALL_BITS).then_some(Self { clones: bits & 1 != 0, exit: bits & 2 != 0 })
    }
}

/// What the client wants to hear of.
#[derive(Clone, Debug)]
pub(crate) struct Policy {
    /// Whether there is a client at all. Without one, programs run as if they were not traced.
    pub(crate) attended: bool,
    pub(crate) non_stop: bool,
    /// Signals that go to the program unreported.
    pub(crate) passed: SignalSet,
    /// Signals that a thread which was about to receive one still gets when it is detached.
    pub(crate) kept_on_detach: SignalSet,
    pub(crate) forks: bool,
    pub(crate) vforks: bool,
    pub(crate) thread_events: bool,
    /// Whether it sets [`ThreadOptions`], and so can be told of a thread's exit at any time.
    pub(crate) thread_options: bool,
    /// Whether a `clone` that sends its parent no SIGCHLD makes a thread, even if it shares no memory.
    pub(crate) quiet_clones_are_threads: bool,
    pub(crate) none_running: bool,
    /// Whether a breakpoint instruction of the program's own is a breakpoint, not a signal.
    pub(crate) own_breakpoints: bool,
    /// Whether one all-stop report settles the events of all threads, as lldb expects.
    pub(crate) all_at_once: bool,
    /// The client passes its breakpoints where they are, and never runs a copy of the instruction.
    pub(crate) steps_in_place: bool,
}

impl Policy {
    /// For a client that has asked for nothing yet.
    pub(crate) fn attended() -> Self {
        Self {
            attended: true,
            non_stop: false,
            passed: SignalSet::default(),
            kept_on_detach: SignalSet::all_but([Signal::TRAP, Signal::INT]),
            forks: false,
            vforks: false,
            thread_events: false,
            thread_options: false,
            quiet_clones_are_threads: false,
            none_running: false,
            own_breakpoints: false,
            all_at_once: false,
            steps_in_place: false,
        }
    }

    pub(crate) fn unattended() -> Self {
        Self { attended: false, non_stop: true, passed: SignalSet::all_but([]), ..Self::attended() }
    }
}
