//! Why the executor refuses a request. The controller gets these as text.

use std::io;
use std::time::Duration;

use jitscope_rpc_schema::{AllocationId, ByteBuf, ExecutorAddr, Extent, ModuleId, Requirements};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("cannot load {name}: {reason}")]
    Library { name: String, reason: String },
    #[error("cannot make {library} use the program's definitions: {source}")]
    Interpose { library: String, source: io::Error },
    #[error("cannot get {size} bytes of memory for the link: {source}")]
    Memory { size: u64, source: io::Error },
    #[error("cannot set the protection of the link's memory: {0}; is vm.max_map_count too low?")]
    Protect(io::Error),
    #[error("{length} bytes at {address} are outside this session's {which}")]
    Outside { address: ExecutorAddr, length: u64, which: &'static str },
    #[error("cannot {attempt}: {reason}")]
    Access { attempt: String, reason: String },
    #[error("this session has no reservation {}", .0.0)]
    NoAllocation(AllocationId),
    #[error("this session has no module {}", .0.0)]
    NoModule(ModuleId),
    #[error(
        "the code needs thread-local variables at a fixed offset from the thread pointer, and glibc \
         has no room left there for {wanted}; recompile with -fPIC and the default -ftls-model, or \
         start the executor with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=BYTES"
    )]
    StaticTls { wanted: String, extent: Extent },
    #[error(
        "{name} must be loaded when the process starts; add it to the executor's LD_PRELOAD",
        name = String::from_utf8_lossy(.0)
    )]
    Preload(Vec<u8>),
    #[error(
        "the program defines `{0}`, and libc already holds memory from another allocator; leave \
         the allocator out, and put it in the executor's LD_PRELOAD as a shared library"
    )]
    Allocator(&'static str),
    #[error(
        "the program or one of its libraries needs an executable stack, which glibc gives only to \
         a process as it starts; start the executor with GLIBC_TUNABLES=glibc.rtld.execstack=2"
    )]
    ExecutableStack,
    #[error("cannot show the program to the dynamic loader: {0}")]
    Placeholder(#[source] io::Error),
    #[error("cannot set up thread-local storage: {0}")]
    Tls(String),
    #[error("a call takes at most {limit} arguments, not {given}")]
    Arguments { given: usize, limit: usize },
    #[error("every version of the function at {0} has been unloaded")]
    NoVersion(ExecutorAddr),
    #[error("the function at {0} ended its thread instead of returning")]
    ThreadExited(ExecutorAddr),
    #[error("the call was interrupted")]
    Interrupted,
    #[error("only an executor in a process of its own can interrupt a call")]
    NoInterrupts,
    #[error(
        "the call goes on: for {0:?} it has blocked signals, or stayed inside the C library or a \
         handler of the controller, where it cannot be stopped; try again, or end the executor"
    )]
    Uninterruptible(Duration),
    #[error("the debug object is damaged: {0}")]
    DebugObject(#[from] jitscope_debug_object::Error),
    #[error(transparent)]
    Runtime(#[from] jitscope_jit_runtime::Error),
    #[error("invalid request: {0}")]
    Invalid(&'static str),
}

impl RequestError {
    pub(crate) fn unwritable(address: ExecutorAddr, length: usize) -> Self {
        Self::Outside { address, length: length as u64, which: "writable memory" }
    }

    /// What the loader's `reason` comes to, if it is out of static TLS. `own` is the link's block,
    /// if that is what did not fit.
    pub(crate) fn static_tls(reason: &str, own: Option<Extent>) -> Option<Self> {
        // glibc does not say how much another file wants.
        const GUESS: Extent = Extent { size: 1 << 16, align: 64 };
        if !reason.contains("static TLS") {
            return None;
        }
        // An earlier link's library has no path.
        let file = reason.split_once(": ").map_or("", |(file, _)| file);
        let wanted = match own {
            Some(Extent { size, align }) => format!("this link's {size} bytes, aligned to {align}"),
            None if file.is_empty() || file.starts_with("/proc/") => {
                "those of an earlier module".into()
            }
            None => format!("those of {file}"),
        };
        Some(Self::StaticTls { wanted, extent: own.unwrap_or(GUESS) })
    }

    /// What a new process would have to start with, if that is the cure.
    pub(crate) fn missing(&self) -> Option<Requirements> {
        let none = Requirements::default();
        Some(match self {
            Self::StaticTls { extent: Extent { size, align }, .. } => {
                Requirements { static_tls: size + align, tls_align: *align, ..none }
            }
            Self::Preload(name) => Requirements { preload: vec![ByteBuf::from(&name[..])], ..none },
            Self::ExecutableStack => Requirements {
                preload: vec![ByteBuf::from(Requirements::EXECUTABLE_STACK)],
                ..none
            },
            Self::Allocator(_) => Requirements { own_allocator: true, ..none },
            _ => return None,
        })
    }
}
