//! A timer by which a thread signals itself.
//!
//! Another thread could send the signals only as often as the scheduler lets it run, which beside a
//! busy loop is a few hundred times a second.

use std::ffi::{c_int, c_long};
use std::{mem, ptr};

/// It uses only system calls, so a signal handler can make and start one.
pub(super) struct Timer(c_long);

impl Timer {
    /// One that sends `signal` to this thread, unless the process may have no more.
    pub(super) fn new(signal: c_int) -> Option<Self> {
        let mut id: c_int = 0;
        // SAFETY: zeroes are a valid `sigevent`, and `id` has room for the kernel's answer.
        let result = unsafe {
            let errno = *libc::__errno_location();
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_pid();
            let clock = c_long::from(libc::CLOCK_MONOTONIC);
            let result = libc::syscall(libc::SYS_timer_create, clock, &event, &mut id);
            *libc::__errno_location() = errno;
            result
        };
        (result == 0).then(|| Self(id.into()))
    }

    /// Has it go off once. One that repeated could come again before a slow handler had returned.
    pub(super) fn start(&self, nanoseconds: c_long) {
        let after = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
        let setting = libc::itimerspec { it_interval: after(0), it_value: after(nanoseconds) };
        let no_old_setting = ptr::null_mut::<libc::itimerspec>();
        // SAFETY: the timer exists, and the kernel only reads the setting.
        unsafe { libc::syscall(libc::SYS_timer_settime, self.0, 0u64, &setting, no_old_setting) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and this is its only owner.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
