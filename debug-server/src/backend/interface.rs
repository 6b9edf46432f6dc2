//! The trait between a session and what it debugs, in three parts.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

pub(crate) use jitscope_inspect::process::r_debug::Library;

use super::error::{Error, Result};
use crate::arch::Cpu;
use crate::breakpoint::{Actions, Breakpoint};
use crate::event::{Action, Policy, Reason, Stop, Syscalls, ThreadOptions};
use crate::ids::{Address, Pid, ThreadId, Threads};
use crate::procfs::Mapping;
use crate::protocol::{Client, Link, Reply};
use crate::script::Script;
use crate::sys::ptrace::SignalInfo;
use crate::sys::spawn::Spawn;

pub(crate) trait Backend: Execution + State + Extension {}

impl<T: Execution + State + Extension> Backend for T {}

/// A client's stay.
pub(crate) struct Visit {
    pub(crate) client: Client,
    pub(crate) jit: JitHelp,
    pub(crate) script: Option<Rc<Script>>,
    /// How lldb reaches the server's port. `None` if there is no listener.
    pub(crate) connect_url: Option<String>,
    /// Whether the client started this server.
    pub(crate) is_parent: bool,
    /// Whether the client can fetch files through a platform connection.
    pub(crate) has_platform: bool,
}

/// What is done about JIT engines on the client's behalf.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JitHelp {
    None,
    /// It is shown the entries that it would miss by itself.
    Rescue,
    /// It is shown a few merged entries in place of the engines' own, and only when it has to be.
    Merge,
}

/// Starting, running, stopping and ending processes. Nothing here waits: a call states a wish, and
/// [`advance`](Self::advance) is called again whenever something has happened.
pub(crate) trait Execution {
    /// A client has come.
    fn attend(&mut self, visit: Visit);
    /// The client has gone, and another may come. Nothing of the old one's stays in the processes.
    fn abandon(&mut self);
    /// Kills what was launched and detaches the rest. It is done when [`Self::is_empty`].
    fn close(&mut self);
    fn policy(&mut self) -> &mut Policy;

    /// Starts `spawn`, which reaches `program` at its `execs`th `exec`. See [`Self::started`].
    fn launch(&mut self, spawn: &Spawn, program: PathBuf, execs: usize) -> Result<Pid>;
    /// See [`Self::started`].
    fn attach(&mut self, pid: Pid) -> Result<()>;
    /// The outcome of a launch or attach, once there is one. All threads are then stopped.
    fn started(&mut self, pid: Pid) -> Option<Result<ThreadId>>;
    /// It is done when the back end no longer [holds](Self::holds) the process.
    fn detach(&mut self, pid: Pid) -> Result<()>;
    /// The same.
    fn kill(&mut self, pid: Pid) -> Result<()>;
    /// Whether it has a process, even one that is only starting or on its way out.
    fn holds(&self, pid: Pid) -> bool;
    fn is_empty(&self) -> bool;

    /// Gives each thread the first action that names it.
    fn resume(&mut self, actions: &[(Threads, Action)]);
    /// Asks for a stop as if by Ctrl-C, now or at the next resume, or takes that back.
    fn set_interrupt(&mut self, is_wanted: bool);
    /// Stops every thread and reports nothing. It is done when [`Self::is_still`].
    fn halt(&mut self);
    fn is_still(&self) -> bool;
    /// Whether the client has every thread stopped, and may be looking at them.
    fn is_at_rest(&mut self) -> bool;
    fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()>;
    /// Gives each thread the last options that name it.
    fn set_thread_options(&mut self, options: &[(Threads, ThreadOptions)]);
    /// Does all that can be done without waiting.
    fn advance(&mut self);

    /// Whether there is a report, and the client is not still busy with the last.
    fn has_news(&self) -> bool;
    /// Takes the oldest report. In non-stop mode, asking for it acknowledges the one before.
    fn next_report(&mut self) -> Option<Stop>;
    /// Drops the reports that [`Self::stops`] can give again.
    fn forget_reports(&mut self);
    /// The stop of each thread that the client believes to be stopped.
    fn stops(&mut self) -> Vec<Stop>;
    fn report_again(&mut self, stops: Vec<Stop>);
}

/// What there is to see and change in the processes that the client may know of.
pub(crate) trait State {
    fn cpu(&self) -> &'static Cpu;
    fn processes(&mut self) -> Vec<Pid>;
    /// Each process's in order of birth.
    fn threads(&mut self) -> Vec<ThreadId>;
    /// The first of `which`.
    fn find(&mut self, which: Threads) -> Result<ThreadId>;

    /// Whether it was running before the server came.
    fn was_attached(&mut self, pid: Pid) -> Result<bool>;
    fn executable(&mut self, pid: Pid) -> Result<PathBuf>;
    fn auxiliary_vector(&mut self, pid: Pid) -> Result<Vec<u8>>;
    fn mappings(&mut self, pid: Pid) -> Result<Vec<Mapping>>;
    /// Where the loader stores the address of `r_debug`.
    fn debug_pointer(&mut self, pid: Pid) -> Result<Address>;
    /// The program and then its libraries. Empty until the loader has made its list.
    fn libraries(&mut self, pid: Pid, range: LibraryRange) -> Result<Vec<Library>>;
    /// Writes an ELF core of a stopped process. It starts with `thread`.
    fn save_core(&mut self, thread: ThreadId, file: &File) -> Result<()>;

    /// Why a thread is stopped, if the client believes that it is.
    fn stop_reason(&mut self, thread: ThreadId) -> Option<Reason>;
    /// A thread's name, and the core that it last ran on.
    fn name_and_core(&mut self, thread: ThreadId) -> Option<(String, u32)>;
    /// The thread's `pthread_t`, once it has one.
    fn thread_handle(&mut self, thread: ThreadId) -> Option<Address>;
    /// The start of a thread's block of thread-local variables for the file at `link_map`.
    fn thread_storage(&mut self, thread: ThreadId, link_map: Address) -> Result<Address>;
    fn signal_info(&mut self, thread: ThreadId) -> Result<SignalInfo>;
    fn set_signal_info(&mut self, thread: ThreadId, info: &SignalInfo) -> Result<()>;
    /// The values of `numbers`, up to the first register that the thread lacks. One that is not
    /// known is empty.
    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>>;
    /// Sets all of them or none.
    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()>;

    /// Reads up to the first unreadable page, and returns how many bytes that was. No breakpoint
    /// shows.
    fn read(&mut self, pid: Pid, address: Address, into: &mut [u8]) -> usize;
    /// Writes even to read-only pages, and underneath any breakpoint.
    fn write(&mut self, pid: Pid, address: Address, bytes: &[u8]) -> Result<()>;
    /// `protection` is a set of `PROT_*`.
    fn map(&mut self, pid: Pid, size: u64, protection: i32) -> Result<Address>;
    fn unmap(&mut self, pid: Pid, address: Address, size: u64) -> Result<()>;
    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()>;
    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()>;

    /// Whether a client must be told to read the libraries, since it will meet no loader.
    fn lacks_loader(&self) -> bool {
        false
    }

    /// Whose memory is meant from now on, where an address means another byte in each thread.
    fn focus(&mut self, _selected: Threads) {}

    /// What a thread's signal stands for, where it is not really one.
    fn exception(&mut self, _thread: ThreadId) -> Option<String> {
        None
    }

    /// One register.
    fn register(&mut self, thread: ThreadId, number: usize) -> Result<Vec<u8>> {
        let values = self.registers(thread, number..number.saturating_add(1))?;
        values.into_iter().next().ok_or(Error::NoRegister(number))
    }

    /// A register that holds an address.
    fn pointer(&mut self, thread: ThreadId, number: usize) -> Result<Address> {
        let bytes = self.register(thread, number)?.try_into();
        Ok(Address(u64::from_le_bytes(bytes.map_err(|_| Error::NoRegister(number))?)))
    }
}

/// The back end's own say in the conversation.
pub(crate) trait Extension {
    /// What to add to the reply to `qSupported`, each with a semicolon before it.
    fn features(&self) -> &'static str;
    /// Lines for `monitor help`.
    fn monitor_help(&self) -> &'static str;
    /// The output of a monitor command, if it is one of these.
    fn monitor(&mut self, command: &str) -> Option<String>;
    /// The reply to a packet that the session does not know. Binary data in it is still escaped.
    fn packet(&mut self, selected: Option<Pid>, packet: &[u8]) -> Option<Reply>;
    /// Whether a further debugger that connects to the server's port is meant for this back end.
    fn wants_connection(&self) -> bool;
    /// Takes over such a connection. Its first request is yet to be read.
    fn connection(&mut self, link: Link);
}

/// Which part of the loader's lists is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LibraryRange {
    All,
    /// One namespace's list, from the `link_map` that follows `previous`.
    From {
        namespace: Address,
        link_map: Address,
        previous: Address,
    },
}
