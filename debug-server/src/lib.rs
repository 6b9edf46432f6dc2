//! A debug server for gdb and lldb that understands JIT code and GPU code objects.
//! This crate is internal to jitscope, and any release may change it.
//!
//! [`Server`] stands in for gdbserver and lldb-server on Linux. [`inspect`] reads the JIT
//! entries and GPU code objects of a process, a core file or a file on disk.

// A request passes down these layers, each of which knows only those below it:
//
//   server              the event loop, and which connection is what
//   session, platform   what each request means
//   run_control         all-stop and non-stop mode, over any target
//   host                the machine's files and programs
//   protocol            bytes to requests, replies to bytes, and where the debuggers differ
#![forbid(unsafe_code)]

#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod host;
pub mod inspect;
mod platform;
mod protocol;
mod run_control;
mod server;
mod session;

use jitscope_inspect::process::procfs;
pub use server::{ListenAddress, Listener, Server, ServerBuilder, ServerError, serve_gpu_agent};
pub use session::DisabledPacket;
