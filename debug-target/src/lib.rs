//! What jitscope's debug server debugs, behind one trait. This crate is internal to jitscope, and
//! any release may change it.
//!
//! A [`Target`] is some processes whose threads can be resumed one by one, and looked at once they
//! have stopped. [`linux::Linux`] is the one for live processes, [`gpu::WithGpus`] adds their
//! GPUs, and [`cuda::CudaCore`] is a crashed kernel. Nothing here knows of connections or JIT engines.
#![expect(missing_docs, reason = "the crate is internal")]

pub mod arch;
mod breakpoint;
pub mod bytecode;
mod client;
pub mod cuda;
mod error;
mod event;
#[cfg(feature = "fake")]
pub mod fake;
pub mod gpu;
mod ids;
pub mod linux;
mod log;
pub mod observe;
mod overlay;
mod signal;
pub mod symbol_file;
#[allow(unsafe_code)]
pub mod sys;
mod target;

use jitscope_inspect::process::procfs;

pub use self::breakpoint::{Actions, Breakpoint, Trigger, Watch};
pub use self::client::Client;
pub use self::error::{Error, Result};
pub use self::event::{
    Action, Event, Freeze, Motion, Policy, Reason, Stop, Syscalls, ThreadOptions,
};
pub use self::ids::{Address, NO_PROCESS, Pid, ThreadId, Threads, Tid};
pub use self::log::Log;
pub use self::overlay::overlay;
pub use self::signal::{Exit, Signal, SignalInfo, SignalSet};
pub use self::target::{
    CodeChange, CodeId, Conditional, Gpus, Instrumented, Library, LibraryRange, Lifecycle,
    PacketReply, System, Target,
};
