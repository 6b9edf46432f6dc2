//! What each side may ask of the other, and the answers.

mod batch;

pub use batch::{Batch, Replies};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::call::{Argument, Returned};
use crate::handshake::Role;
use crate::program::{Export, Program, Requirements};
use crate::version::{Feature, Versioned};
use crate::{AllocationId, AutoRegister, Commit, ExecutorAddr, ModuleId, Prepare, Prepared};

/// The host symbol that a lazy stub calls until its function is linked. It takes the stub's slot in
/// a scratch register, sends [`Callback::LinkLazily`], and returns the function in that register.
pub const LAZY_RESOLVER: &str = "__jitscope_lazy_resolver";

/// From the controller to the executor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Reply::Prepared`].
    Prepare(Prepare),
    /// Answered by [`Reply::Registry`].
    Commit(Commit),
    /// Gives up a reservation. Answered by [`Reply::Done`].
    Abandon(AllocationId),
    /// Undoes a module's actions and frees its memory. Answered by [`Reply::Registry`].
    Unload {
        /// Which.
        module: ModuleId,
        /// Whether debuggers hear of it now. If not, the memory stays until the flush.
        auto_register: AutoRegister,
    },
    /// Tells debuggers of everything pending. Answered by [`Reply::Registry`].
    Flush,
    /// Finds a host symbol. Answered by [`Reply::Address`].
    Lookup(ByteBuf),
    /// Calls a C function. Answered by [`Reply::Value`].
    Call {
        /// Its address.
        function: ExecutorAddr,
        /// Its integer and pointer arguments.
        arguments: Vec<u64>,
    },
    /// Does what a C runtime does at start-up. Answered by [`Reply::Value`]: what main returned.
    Start(Startup),
    /// Reads memory, which in version 2 must be the session's own. Answered by [`Reply::Bytes`].
    Read {
        /// From where.
        address: ExecutorAddr,
        /// How many bytes.
        length: u64,
    },
    /// Writes all of the bytes or none, to memory that in version 2 must be the session's own.
    /// Answered by [`Reply::Done`].
    Write {
        /// To where.
        address: ExecutorAddr,
        /// What.
        bytes: ByteBuf,
    },
    /// Changes a setting of the executor's whole process. Answered by [`Reply::Done`].
    Configure(Setting),
    /// Calls a C function with any arguments. Answered by [`Reply::Returned`].
    Invoke {
        /// Its address.
        function: ExecutorAddr,
        /// Its arguments, in order.
        arguments: Vec<Argument>,
    },
    /// Offers a module's functions to stubs, until it is retired or unloaded. A stub leads to the
    /// offer of the module with the highest id. Answered by [`Reply::Done`].
    Route {
        /// Whose functions.
        module: ModuleId,
        /// Each replaces what that module offered the stub before.
        routes: Vec<Route>,
    },
    /// Takes a module from debuggers and withdraws its routes, but keeps its memory, in which
    /// others have variables. Answered by [`Reply::Registry`].
    Retire {
        /// Which.
        module: ModuleId,
        /// Whether debuggers hear of it now.
        auto_register: AutoRegister,
    },
    /// As [`Self::Prepare`], for a link of the process's program. Its libraries' constructors wait
    /// for a [`Self::Start`]. May be answered by [`Reply::NeedsRestart`].
    PrepareProgram(Prepare, Box<Program>),
    /// Adds symbols with a [`Site::Address`](crate::Site) to the program's. Answered by
    /// [`Reply::Done`].
    Export(Vec<Export>),
    /// Answered by [`Reply::Batch`].
    Batch(Batch),
    /// Reads up to the first zero byte, and without it. Answered by [`Reply::Bytes`].
    ReadString {
        /// From where.
        address: ExecutorAddr,
        /// The most bytes to answer with.
        limit: u64,
    },
    /// Fails if a [`Self::Write`] there would. Answered by [`Reply::Done`].
    CheckWritable {
        /// From where.
        address: ExecutorAddr,
        /// How many bytes.
        length: u64,
    },
    /// Writes out what C's standard streams have buffered. Answered by [`Reply::Output`].
    FlushOutput,
    /// Abandons the calls that are running, each of which is answered by [`Reply::Interrupted`].
    /// Answered by [`Reply::Value`]: how many there were.
    Interrupt,
    /// Answered by [`Reply::Frames`].
    Symbolize(ExecutorAddr),
    /// Answered by [`Reply::Value`].
    ProcessId,
}

impl Request {
    /// Whether it, or any request in it, passes `test`.
    pub fn any(&self, test: impl Fn(&Self) -> bool) -> bool {
        if let Self::Batch(batch) = self { batch.requests().any(test) } else { test(self) }
    }
}

impl Versioned for Request {
    const ANSWERER: Role = Role::Executor;

    fn feature(&self) -> Option<Feature> {
        match self {
            Self::Batch(_) => Some(Feature::BATCHES),
            Self::ReadString { .. } => Some(Feature::STRINGS),
            Self::CheckWritable { .. } => Some(Feature::ANY_MEMORY),
            Self::FlushOutput => Some(Feature::OUTPUT),
            Self::Interrupt => Some(Feature::INTERRUPTS),
            Self::Symbolize(_) => Some(Feature::SYMBOLIZING),
            Self::ProcessId => Some(Feature::PROCESS_ID),
            _ => None,
        }
    }
}

/// Where a replaceable function's stub is to lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The function's stable address.
    pub stub: ExecutorAddr,
    /// The word through which the stub jumps, in the same link's memory.
    pub slot: ExecutorAddr,
    /// The code.
    pub function: ExecutorAddr,
}

/// From the executor to the controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callback {
    /// A lazy stub was called. Answered by [`Reply::Address`]: the function, now linked.
    LinkLazily {
        /// The stub's module.
        module: ModuleId,
        /// The word through which the stub jumps.
        slot: ExecutorAddr,
    },
    /// Linked code calls one of the controller's handlers. Answered by [`Reply::Bytes`].
    Call {
        /// Which.
        name: ByteBuf,
        /// Its argument.
        bytes: ByteBuf,
    },
}

impl Versioned for Callback {
    const ANSWERER: Role = Role::Controller;

    fn feature(&self) -> Option<Feature> {
        matches!(self, Self::Call { .. }).then_some(Feature::CONTROLLER_CALLS)
    }
}

/// A successful answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// There is nothing more to say.
    Done,
    /// See [`Prepared`].
    Prepared(Prepared),
    /// See [`Registry`].
    Registry(Registry),
    /// Where a symbol is, if anywhere.
    Address(Option<ExecutorAddr>),
    /// What a function returned.
    Value(u64),
    /// What memory held.
    Bytes(ByteBuf),
    /// See [`Returned`].
    Returned(Returned),
    /// Only a process that starts with more can take the link.
    NeedsRestart {
        /// What to do about it, for people.
        reason: String,
        /// What this one lacks.
        missing: Requirements,
    },
    /// See [`Replies`].
    Batch(Replies),
    /// How many bytes of standard output and of standard error the supervisor has relayed in all.
    /// They include all that was written before the request. Without a supervisor, both are zero.
    Output([u64; 2]),
    /// The code was abandoned before it returned.
    Interrupted,
    /// The functions that an address is in, innermost first.
    Frames(Vec<SourceFrame>),
}

/// A place in the source, as far as it is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFrame {
    /// Demangled.
    pub function: Option<String>,
    /// Its path.
    pub file: Option<String>,
    /// Counted from 1.
    pub line: Option<u32>,
    /// Counted from 1.
    pub column: Option<u32>,
}

/// The state of the executor's debug registry after a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registry {
    /// Calls of `__jit_debug_register_code` so far.
    pub rendezvous: u64,
    /// Entries on the list.
    pub entries: u64,
    /// Memory that debug objects take.
    pub bytes: u64,
}

/// The start-up work of some modules, done in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Startup {
    /// `argv`, from the program name on.
    pub arguments: Vec<ByteBuf>,
    /// Words that hold an IFUNC's resolver, each to be replaced by what that returns.
    pub indirect_slots: Vec<ExecutorAddr>,
    /// Destructors to register. They run in reverse order, after every later exit handler.
    pub finalizers: Vec<Finalizer>,
    /// Constructors to call.
    pub initializers: Vec<ExecutorAddr>,
    /// The function to call last.
    pub main: Option<Main>,
}

/// A destructor, and the `__dso_handle` of its module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finalizer {
    /// What to call.
    pub function: ExecutorAddr,
    /// Whose unloading calls it.
    pub dso_handle: ExecutorAddr,
}

/// A function with the signature of C's `main`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Main {
    /// Its address.
    pub function: ExecutorAddr,
    /// Whether its result goes to `exit`, which ends the executor's process, instead of a reply.
    pub then_exit: bool,
}

/// Something that holds for the executor's whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setting {
    /// Whether small debug entries and unwind tables are merged.
    Compaction(bool),
    /// Describe later links to Linux perf.
    Perf(PerfFormat),
}

/// A way to tell Linux perf about code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PerfFormat {
    /// `/tmp/perf-PID.map`: names only.
    Map,
    /// A jitdump file for `perf inject --jit`: names, code and lines.
    Jitdump,
}
