//! Why the executor refuses a request. The controller gets these as text.

use std::io;
use std::path::PathBuf;

use jitscope_rpc_schema::{AllocationId, ExecutorAddr, ModuleId};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RequestError {
    #[error("cannot load {name}: {reason}")]
    Library { name: String, reason: String },
    #[error("cannot make {} use the program's definitions: {source}", .library.display())]
    Interpose { library: PathBuf, source: io::Error },
    #[error("cannot get {size} bytes of memory for the link: {source}")]
    Memory { size: u64, source: io::Error },
    #[error("cannot set the protection of the link's memory: {0}; is vm.max_map_count too low?")]
    Protect(io::Error),
    #[error("{length} bytes at {address} are outside this session's {which}")]
    Outside { address: ExecutorAddr, length: u64, which: &'static str },
    #[error("this session has no reservation {}", .0.0)]
    NoAllocation(AllocationId),
    #[error("this session has no module {}", .0.0)]
    NoModule(ModuleId),
    #[error(
        "the code needs thread-local variables at a fixed offset from the thread pointer, and glibc \
         has no room left there for {wanted}; recompile with -fPIC and the default -ftls-model, or \
         start the executor with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=BYTES"
    )]
    StaticTls { wanted: String },
    #[error("cannot set up thread-local storage: {0}")]
    Tls(String),
    #[error("a call takes at most {limit} arguments, not {given}")]
    Arguments { given: usize, limit: usize },
    #[error("every version of the function at {0} has been unloaded")]
    NoVersion(ExecutorAddr),
    #[error("the function at {0} ended its thread instead of returning")]
    ThreadExited(ExecutorAddr),
    #[error("the debug object is damaged: {0}")]
    DebugObject(#[from] jitscope_debug_object::Error),
    #[error(transparent)]
    Runtime(#[from] jitscope_jit_runtime::Error),
    #[error("invalid request: {0}")]
    Invalid(&'static str),
}
