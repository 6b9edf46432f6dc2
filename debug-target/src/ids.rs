//! The numbers that name things in a traced program, each with a type of its own.

pub use jitscope_debug_object::Address;
pub use jitscope_inspect::process::{Pid, ThreadId, Tid};

/// For what is no process, and beyond Linux's range: lldb would load the program of one that it can
/// find on its machine.
pub const NO_PROCESS: Pid = Pid(1 << 23);

/// Some threads. A missing part stands for any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Threads {
    pub pid: Option<Pid>,
    pub tid: Option<Tid>,
}

impl Threads {
    pub fn contains(self, thread: ThreadId) -> bool {
        self.pid.is_none_or(|pid| pid == thread.pid) && self.tid.is_none_or(|tid| tid == thread.tid)
    }
}

impl From<Pid> for Threads {
    fn from(pid: Pid) -> Self {
        Self { pid: Some(pid), tid: None }
    }
}

impl From<ThreadId> for Threads {
    fn from(thread: ThreadId) -> Self {
        Self { pid: Some(thread.pid), tid: Some(thread.tid) }
    }
}
