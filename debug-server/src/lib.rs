//! A debug server for gdb and lldb that understands JIT code and GPU code objects.
//!
//! [`Server`] stands in for gdbserver and lldb-server on Linux. [`inspect`] reads the JIT
//! entries and GPU code objects of a process, a core file or a file on disk.

// A request passes down these layers, each of which knows only those below it:
//
//   server              the event loop, and which connection is what
//   session, platform   what each request means
//   backend             what is debugged, behind one trait
//   script              the line to a script inside the debugger
//   host                the machine's files and programs
//   protocol            bytes to requests, and replies to bytes
//   arch, sys           the CPU and the kernel

mod arch;
mod backend;
mod breakpoint;
mod bytecode;
mod event;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod ids;
pub mod inspect;
mod log;
mod platform;
mod protocol;
mod script;
mod server;
mod session;
#[allow(unsafe_code)]
mod sys;

use jitscope_inspect::process::procfs;
pub use server::{ListenAddress, Listener, Server, ServerBuilder, ServerError};
pub use session::DisabledPacket;
