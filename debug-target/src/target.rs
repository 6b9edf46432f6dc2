//! The trait between a debugger's session and what it debugs, and its optional capabilities.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

pub use jitscope_inspect::process::r_debug::Library;
use jitscope_inspect::process::{LoadedFile, Program};

use crate::arch::Cpu;
use crate::breakpoint::{Actions, Breakpoint};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Policy, Reason, Stop, Syscalls, ThreadOptions};
use crate::ids::{Address, Pid, ThreadId, Threads, Tid};
use crate::procfs::Mapping;
use crate::signal::SignalInfo;
use crate::sys::spawn::Spawn;

pub type PacketReply = std::result::Result<String, String>;

/// Some processes, whose threads are resumed and stop one by one.
///
/// No method waits for a thread. Whenever something may have happened, the caller takes every
/// [event](Self::next_event) and then calls [`drive`](Self::drive). A thread is *held* while the
/// client believes it to be stopped. A held thread's events wait until it is resumed.
pub trait Target {
    /// The architecture of the first of `which`.
    fn cpu(&self, which: Threads) -> &'static Cpu;
    /// Those that the client may know of.
    fn processes(&self) -> Vec<Pid>;
    /// Each process's in order of creation.
    fn threads(&self) -> Vec<ThreadId>;
    /// Why a thread is held, if it is.
    fn stop_reason(&self, thread: ThreadId) -> Option<Reason>;

    /// The values of `numbers`, up to the first register that the thread lacks. One that is not
    /// known is empty.
    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>>;
    /// Sets all of them or none.
    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()>;
    /// Reads up to the first unreadable page, and returns how many bytes that was. No breakpoint
    /// shows. Where all threads see the same memory, `thread` need not be alive.
    fn read(&mut self, thread: ThreadId, address: Address, into: &mut [u8]) -> usize;
    /// Writes even to read-only pages, and underneath any breakpoint.
    fn write(&mut self, thread: ThreadId, address: Address, bytes: &[u8]) -> Result<()>;
    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()>;
    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()>;

    /// Gives each thread its action, and returns the processes in which that resumed one.
    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>>;
    /// Has threads stop, with no report. They are held from now on, and are soon [still](Self::is_still).
    fn hold(&mut self, which: Threads);
    fn next_event(&mut self, freeze: Freeze) -> Option<Event>;
    /// Takes the stop that has just been found, and holds its thread. `None` if it has lapsed.
    fn take_stop(&mut self) -> Option<Stop>;
    /// It is done when the process is no longer [retained](Self::retained).
    fn detach(&mut self, pid: Pid) -> Result<()>;

    // For threads that really run.

    /// Restarts and interrupts threads, to match what has been asked of them.
    fn drive(&mut self, _freeze: Freeze) {}

    /// Descriptors that are readable when something may have happened. A child's signal needs none.
    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Whether none of `which` can execute anything until it is driven.
    fn is_still(&self, _which: Threads) -> bool {
        true
    }

    /// Whether some thread is not held.
    fn is_running(&self) -> bool {
        false
    }

    /// Asks for a stop as if by Ctrl-C, now or at the next resume, or takes that back.
    fn set_interrupt(&mut self, _is_wanted: bool) {}

    /// With every thread still, finds the breakpoints, steps and signals of one process that came at
    /// the same time as the stop that was last taken. No thread is restarted.
    fn next_simultaneous(&mut self, _pid: Pid) -> Option<Event> {
        None
    }

    // The client.

    /// A client has come.
    fn connect(&mut self, _client: Client) {}

    /// The client has gone, and another may come. Nothing of the old one's stays in the processes.
    fn disconnect(&mut self) {}

    fn set_policy(&mut self, _policy: &Policy) {}

    /// The output of a monitor command, if it is one of this target's. `help` lists them.
    fn monitor(&mut self, _command: &str) -> Option<String> {
        None
    }

    /// The reply to a packet of this target's own, or the text of an error.
    fn packet(&mut self, _selected: Option<Pid>, _packet: &[u8]) -> Option<PacketReply> {
        None
    }

    // What a target may have to say of itself.

    /// The processes, with those that are only starting or are on their way out.
    fn retained(&self) -> Vec<Pid> {
        self.processes()
    }

    /// The first of `which`.
    fn find(&self, which: Threads) -> Result<ThreadId> {
        self.threads().into_iter().find(|&thread| which.contains(thread)).ok_or(Error::NoThread)
    }

    /// A thread's name, and the core that it last ran on.
    fn name_and_core(&self, _thread: ThreadId) -> Option<(String, u32)> {
        None
    }

    /// What a thread's signal stands for, where it is not really one.
    fn exception(&self, _thread: ThreadId) -> Option<String> {
        None
    }

    fn executable(&self, _pid: Pid) -> Result<PathBuf> {
        Err(Error::Refused("this target has no program file"))
    }

    fn mappings(&self, _pid: Pid) -> Result<Vec<Mapping>> {
        Err(Error::Unsupported)
    }

    /// The program and then its libraries. Empty until the loader has made its list.
    fn libraries(&mut self, _pid: Pid, _range: LibraryRange) -> Result<Vec<Library>> {
        Err(Error::NoLibraryList)
    }

    // Capabilities.

    fn lifecycle(&mut self) -> Option<&mut dyn Lifecycle> {
        None
    }

    fn system(&mut self) -> Option<&mut dyn System> {
        None
    }

    fn instrumented(&mut self) -> Option<&mut dyn Instrumented> {
        None
    }
}

impl dyn Target + '_ {
    /// One register.
    pub fn register(&mut self, thread: ThreadId, number: usize) -> Result<Vec<u8>> {
        let values = self.registers(thread, number..number.saturating_add(1))?;
        values.into_iter().next().ok_or(Error::NoRegister(number))
    }

    /// A register that holds an address.
    pub fn pointer(&mut self, thread: ThreadId, number: usize) -> Result<Address> {
        let bytes = self.register(thread, number)?.try_into();
        Ok(Address(u64::from_le_bytes(bytes.map_err(|_| Error::NoRegister(number))?)))
    }
}

/// Starting and ending processes.
pub trait Lifecycle {
    /// Starts `spawn`, which reaches `program` at its `execs`th `exec`. See [`Self::started`].
    fn launch(&mut self, spawn: &Spawn, program: PathBuf, execs: usize) -> Result<Pid>;
    /// See [`Self::started`].
    fn attach(&mut self, pid: Pid) -> Result<()>;
    /// The outcome of a launch or attach, once there is one. All its threads are then held.
    fn started(&mut self, pid: Pid) -> Option<Result<ThreadId>>;
    /// Whether it was running before the server came.
    fn was_attached(&self, pid: Pid) -> Result<bool>;
    /// Also kills the children that the client has not been told of. It is done when the process is
    /// no longer [retained](Target::retained).
    fn kill(&mut self, pid: Pid) -> Result<()>;
    /// With no client, kills what was launched and detaches from the rest.
    fn close(&mut self);
}

/// What a Unix process has, beyond threads and memory.
pub trait System {
    fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()>;
    /// Gives each thread the last options that name it.
    fn set_thread_options(&mut self, options: &[(Threads, ThreadOptions)]);
    fn auxiliary_vector(&self, pid: Pid) -> Result<Vec<u8>>;
    /// Where the loader stores the address of `r_debug`.
    fn debug_pointer(&self, pid: Pid) -> Result<Address>;
    /// Writes an ELF core of a stopped process. It starts with `thread`.
    fn save_core(&mut self, thread: ThreadId, file: &File) -> Result<()>;
    /// The thread's `pthread_t`, once it has one.
    fn thread_handle(&mut self, thread: ThreadId) -> Option<Address>;
    /// The start of a thread's block of thread-local variables for the file at `link_map`.
    fn thread_storage(&mut self, thread: ThreadId, link_map: Address) -> Result<Address>;
    fn signal_info(&mut self, thread: ThreadId) -> Result<SignalInfo>;
    fn set_signal_info(&mut self, thread: ThreadId, info: &SignalInfo) -> Result<()>;
    /// `protection` is a set of `PROT_*`.
    fn map(&mut self, pid: Pid, size: u64, protection: i32) -> Result<Address>;
    fn unmap(&mut self, pid: Pid, address: Address, size: u64) -> Result<()>;
}

/// Watching a program behind the client's back.
///
/// An *internal breakpoint* is one that the client cannot see. It gives an [`Event::Hit`], after
/// which the thread goes on as if it were not there. It can share its address with the client's.
pub trait Instrumented: Target {
    /// A process's present program, for reading its files and memory.
    fn program(&self, pid: Pid) -> io::Result<Box<dyn Program>>;
    fn insert_internal(&mut self, pid: Pid, address: Address) -> Result<()>;
    /// Harmless if the code has been unmapped or replaced.
    fn remove_internal(&mut self, pid: Pid, address: Address);
    /// Whether the client has a software or hardware breakpoint in `range`.
    fn has_breakpoint(&self, pid: Pid, range: Range<Address>) -> bool;
    /// Whether the client has told all of `which` to continue, and so is looking at none.
    fn runs_freely(&self, which: Threads) -> bool;
    /// A thread that runs freely and can be stopped, and if possible one that is still already.
    fn spare_thread(&self, pid: Pid) -> Option<Tid>;
    /// The stop that has just been found.
    fn peek_stop(&self) -> Option<Stop>;
    /// Drops that stop, and has its thread go on: past its breakpoint, or with its signal.
    fn pass_stop(&mut self);
    /// What the user is to be told, such as the switches that have been set.
    fn take_notices(&mut self) -> Vec<String> {
        Vec::new()
    }

    fn gpus(&mut self) -> Option<&mut dyn Gpus> {
        None
    }
}

/// Debugging the programs' GPUs. The layer above follows their libraries, and shows the client symbols.
pub trait Gpus {
    /// What the driver's library defines. A program calls the first before it uses a GPU.
    fn symbols(&self) -> &'static [&'static str];
    /// A thread is at that call.
    fn start(&mut self, pid: Pid, library: &LoadedFile);
    /// The process had the library before the client came, and may have made that call.
    fn came_late(&mut self, pid: Pid);
    /// The program cannot run new code until this has been [acknowledged](Self::acknowledge).
    fn take_code(&mut self, pid: Pid) -> Vec<CodeChange>;
    /// The client has set the breakpoints that it wants in the code so far. It need not have heard of
    /// code in which it wants none.
    fn acknowledge(&mut self, pid: Pid, is_all_told: bool);
    /// `conditional` is called only if it matters.
    fn set_conditional(&mut self, conditional: &dyn Fn() -> Conditional);
}

/// Names one symbol file, among those of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(pub(crate) u64);

pub enum CodeChange {
    /// With an ELF file that describes the code as if it were for the host's CPU.
    Loaded(CodeId, Vec<u8>),
    Unloaded(CodeId),
}

/// The breakpoints at which the client decides for each thread whether to stop, by a condition or
/// by the thread's id. It must be offered each lane in turn, where otherwise one speaks for its wave.
#[derive(Clone, Default)]
pub enum Conditional {
    #[default]
    Anywhere,
    At(BTreeSet<Address>),
}

/// Which part of the loader's lists is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LibraryRange {
    All,
    /// One namespace's list, from the `link_map` that follows `previous`.
    From {
        namespace: Address,
        link_map: Address,
        previous: Address,
    },
}
