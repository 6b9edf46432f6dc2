//! The executor in the controller's own process.

use jitscope_controller::{Machine, Session};
use jitscope_executor::Executor;

/// A session whose code runs in this process, on the threads that call it.
///
/// # Safety
///
/// The session's methods are safe, so that the same code can drive a remote executor. The caller
/// vouches here for all that is done with it: that the objects and libraries it links are sound,
/// that the addresses it defines, calls and writes to are what the code takes them for, that functions get
/// the arguments they expect, and that no module is unloaded while a thread that the module
/// started, or a pointer into it, is still in use. Dropping the session unloads every module.
pub unsafe fn in_process() -> Session {
    // SAFETY: the caller has made the same promises.
    jitscope_controller::open(Machine::HOST, unsafe { Executor::new() })
}
