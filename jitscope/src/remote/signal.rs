//! A signal that is meant for the one process, in a way that it can tell.

use std::mem;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::process::Signal;

/// Sends `signal` as `sigqueue` does, which no terminal and no signal to a group does. So a spawned
/// executor knows it from the Ctrl-C that was meant for its host.
pub(super) fn queue(pidfd: &OwnedFd, signal: Signal) {
    // SAFETY: zeroes are a valid `siginfo_t`, which the kernel only reads.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        (info.si_signo, info.si_code) = (signal.as_raw(), libc::SI_QUEUE);
        // This fails only if the process has ended.
        libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), info.si_signo, &info, 0);
    }
}
