//! Stands between gdb and the kernel. This crate is internal to jitscope, and any release may
//! change it.
//!
//! gdb traces the program itself, as it always does. jitscope's script loads this library into gdb,
//! where it takes over gdb's calls of `waitpid`, `ptrace` and `pread`. Nearly all of them pass
//! through unchanged. A server in another process knows the JIT engines, and has the shim:
//!
//! - resume a thread that has trapped at a rendezvous, so that gdb never hears of it;
//! - report a stop at a rendezvous that did not happen, so that gdb reads an entry;
//! - answer gdb's reads of a descriptor, and of entries that only the server has.
//!
//! Each module knows only those below it:
//!
//! ```text
//! hooks                    the C functions that gdb and the script call
//! tracer                   which stops gdb gets, and when
//! memory                   what gdb reads and writes
//! announcement, step_over  a thread at a synthetic stop; one that passes a hidden breakpoint
//! threads                  what gdb has told each thread to do
//! synthetic                memory that only the server has
//! watched, sites           the values of gdb's watchpoints, and the code under its breakpoints
//! unwritten, calls         stops of its own, for code that comes with no rendezvous
//! link, wire               the connection to the server, and its messages
//! imports, sys, arch       gdb's global offset table; system calls; registers
//! spin                     waiting without sleeping
//! ```
#![expect(missing_docs, reason = "the crate is internal")]

mod announcement;
mod arch;
pub mod calls;
#[allow(unsafe_code)]
pub mod hooks;
#[allow(unsafe_code)]
mod imports;
mod link;
mod memory;
mod sites;
pub mod spin;
mod step_over;
mod synthetic;
#[allow(unsafe_code)]
mod sys;
mod threads;
mod tracer;
mod unwritten;
mod watched;
pub mod wire;

/// The shared library.
#[cfg(not(shared_library))]
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
