//! What a client can ask threads to do, and what it can be told about them.

use std::ops::Range;
use std::path::PathBuf;

use crate::breakpoint::Watch;
use crate::ids::{Address, Pid, ThreadId, Tid};
use crate::signal::{Exit, Signal, SignalSet};

/// How a thread is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Motion {
    Continue,
    /// One instruction, and more for as long as the program counter stays in the range.
    Step(Range<Address>),
}

impl Motion {
    pub const ONE_STEP: Self = Self::Step(Address(0)..Address(0));
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Run(Motion, Option<Signal>),
    Pause,
}

/// Why a thread stopped, or what else became of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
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
    /// The list of libraries has changed, in a process that has no loader to break in.
    LibrariesChanged,
    /// Every thread that was running has ended, and others remain.
    NoneRunning,
}

impl Reason {
    pub fn child(&self) -> Option<Pid> {
        match *self {
            Self::Fork(child) | Self::Vfork(child) => Some(child),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub thread: ThreadId,
    pub reason: Reason,
}

impl Stop {
    /// Whether this is how the client learns that `thread` is stopped.
    pub fn concerns(&self, thread: ThreadId) -> bool {
        (self.thread == thread && self.reason != Reason::NoneRunning)
            || self.reason.child() == Some(thread.pid)
            || self.reason == Reason::Cloned(thread.tid)
    }
}

/// What [`Target::next_event`](crate::Target::next_event) has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A stop is ready to be [taken](crate::Target::take_stop). It is found again until then.
    Stop,
    /// A program has been launched or attached to, or has replaced another by `exec`, or was there
    /// when the client came. It has no internal breakpoints.
    Started(Pid),
    /// The child has its parent's breakpoints. After `vfork` the two share them, until the child
    /// has `Started` or `Ended`.
    Forked { parent: Pid, child: Pid },
    /// A process has exited, or has been killed or detached.
    Ended(Pid),
    /// A thread has reached an internal breakpoint. Others may be running. This comes once for each
    /// arrival, and before the stop for any breakpoint that the client has there.
    Hit(ThreadId, Address),
    /// There is [news](crate::Gpus::take_code) of a process's GPU code.
    GpuCode(Pid),
}

/// Which threads are kept still, with their events queued, though the client has resumed them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freeze {
    None,
    /// All but those that are stepping.
    Continuing,
    All,
}

/// The system calls to stop at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Syscalls {
    #[default]
    None,
    All,
    Only(Vec<u64>),
    /// All, but only as they return.
    Returns,
}

impl Syscalls {
    pub fn contains(&self, number: u64) -> bool {
        match self {
            Self::None => false,
            Self::All | Self::Returns => true,
            Self::Only(numbers) => numbers.contains(&number),
        }
    }
}

/// What the client wants to hear of one thread. gdb asks while it steps that thread over a breakpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ThreadOptions {
    pub clones: bool,
    pub exit: bool,
}

impl ThreadOptions {
    pub const ALL_BITS: u8 = 3;

    pub fn from_bits(bits: u8) -> Option<Self> {
        (bits <= Self::ALL_BITS).then_some(Self { clones: bits & 1 != 0, exit: bits & 2 != 0 })
    }
}

/// What the client wants to hear of.
#[derive(Clone, Debug)]
pub struct Policy {
    /// Whether there is a client at all. Without one, programs run as if they were not traced.
    pub attended: bool,
    /// Whether other threads go on when one stops, so that a new one runs from the start.
    pub non_stop: bool,
    /// Signals that go to the program unreported.
    pub passed: SignalSet,
    /// Signals that a thread which was about to receive one still gets when it is detached.
    pub kept_on_detach: SignalSet,
    pub forks: bool,
    pub vforks: bool,
    pub thread_events: bool,
    /// Whether it sets [`ThreadOptions`], and so can be told of a thread's exit at any time.
    pub thread_options: bool,
    /// Whether a `clone` that sends its parent no SIGCHLD makes a thread, even if it shares no memory.
    pub quiet_clones_are_threads: bool,
    /// Whether a step into a signal handler ends before its first instruction, or else after that.
    pub steps_end_at_handlers: bool,
    /// Whether a breakpoint instruction of the program's own is a breakpoint, not a signal.
    pub own_breakpoints: bool,
}

impl Policy {
    /// For a client that has asked for nothing yet.
    pub fn attended() -> Self {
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
            steps_end_at_handlers: true,
            own_breakpoints: false,
        }
    }

    pub fn unattended() -> Self {
        Self { attended: false, non_stop: true, passed: SignalSet::all_but([]), ..Self::attended() }
    }
}
