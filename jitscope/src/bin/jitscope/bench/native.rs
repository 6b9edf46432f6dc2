//! The system calls of the benchmark that have no safe wrapper, and its tampering with the rendezvous.

use std::ffi::{c_int, c_void};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{io, iter};

use jitscope::Session;
use rustix::process::{Pid, Signal, getpid, set_child_subreaper, set_parent_process_death_signal};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Turns Ctrl-C into an error from [`check_interrupts`], so that children and files are cleaned up.
pub(super) fn catch_interrupts() {
    extern "C" fn note(_: c_int) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}

pub(super) fn check_interrupts() -> anyhow::Result<()> {
    anyhow::ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Makes the child die with this process. It also makes `spawn` use `fork`, without which this
/// process's peak memory would count as the child's.
pub(super) fn bind_to_us(command: &mut Command) {
    // SAFETY: the closure makes one system call, which is safe after `fork`.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Makes orphans ours to [`collect`]. llvm-jitlink does not wait for its executor.
pub(super) fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Collects a process group that has been killed. Gives its leader's status, and the peak memory
/// in bytes of its largest process.
pub(super) fn collect(leader: Pid) -> io::Result<(ExitStatus, u64)> {
    let (status, peak) = wait(leader.as_raw_pid())?;
    let orphans = iter::from_fn(|| wait(-leader.as_raw_pid()).ok());
    Ok((status, orphans.fold(peak, |peak, (_, its)| peak.max(its))))
}

/// The memory is that of the largest of the child and those that it collected.
fn wait(which: libc::pid_t) -> io::Result<(ExitStatus, u64)> {
    // SAFETY: the structure is plain numbers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to live values of the right types.
    match unsafe { libc::wait4(which, &mut status, 0, &mut usage) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024)),
    }
}

unsafe extern "C" {
    static mut __jit_debug_descriptor: c_void;
    safe fn __jit_debug_register_code();
}

/// A session in this process whose first `silent` entries are listed without a rendezvous.
pub(super) fn muted_session(silent: usize) -> anyhow::Result<Session> {
    static SILENT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn rendezvous() {
        let one_less = |left: usize| left.checked_sub(1);
        if SILENT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_less).is_err() {
            __jit_debug_register_code();
        }
    }
    SILENT.store(silent, Ordering::Relaxed);
    let descriptor = &raw mut __jit_debug_descriptor;
    // SAFETY: the descriptor is static, and no other JIT here has a lock to take.
    unsafe { jitscope_jit_runtime::use_descriptor(descriptor, rendezvous, |change| change()) }?;
    // SAFETY: the session runs the benchmark's own program, and unloads it only afterwards.
    Ok(unsafe { jitscope::in_process() })
}
