//! Links object files into a running process and makes them debuggable in gdb and lldb.
//!
//! ```no_run
//! use jitscope::Input;
//!
//! // SAFETY: we trust add.o, and call it as it expects.
//! let session = unsafe { jitscope::in_process() };
//! session.link(Input::open("add.o")?)?;
//! assert_eq!(session.call("add", &[2, 3])? as i32, 5);
//! # Ok::<(), jitscope::Error>(())
//! ```
//!
//! A [`Remote`] gives the same [`Session`] in a child process or on another machine, with no
//! `unsafe`.
//!
//! An engine that emits machine code rather than object files needs only `jitscope-jit-runtime`.

#[allow(unsafe_code)]
mod local;
mod remote;

pub use jitscope_controller::{
    DebugInfo, Definition, Error, ErrorKind, Frame, HandlerResult, Input, Link, Machine, Module,
    Namespace, Platform, Session, Statistics,
};
#[doc(inline)]
pub use jitscope_executor::crash::report_crashes;
pub use jitscope_rpc_schema::{
    Argument, AutoRegister, ExecutorAddr, PerfFormat, Returned, Termination,
};
pub use local::in_process;
pub use remote::{Output, Process, Remote, RemoteError};
