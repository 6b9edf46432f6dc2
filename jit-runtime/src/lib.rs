//! Makes JIT-compiled code visible to gdb, lldb, unwinders and perf.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("jitscope supports only Linux on x86-64");

#[allow(unsafe_code)]
mod arch;
#[allow(unsafe_code)]
mod descriptor;
mod error;
mod perf;
mod registration;
mod registry;
mod tiers;
mod unwind;

pub use error::Error;
pub use jitscope_debug_object::{Address, DebugObject, Frame};
pub use perf::PerfFormat;
pub use registration::{
    AutoRegister, Registration, enable_perf, flush, register, register_elf, set_compaction,
    statistics, symbolize,
};
pub use registry::Statistics;
pub use unwind::UnwindTable;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No caller's code runs under this crate's locks, and handles must still drop during a panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
