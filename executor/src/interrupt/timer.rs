//! A timer by which a thread signals itself.
//!
//! Another thread could send the signals only as often as the scheduler lets it run, which beside a
//! busy loop is a few hundred times a second.

use std::ffi::{c_int, c_long};
use std::{mem, ptr};

/// How long a thread runs between two looks. A loop that spends a thousandth of its time outside
/// the runtime is caught in some tens of milliseconds.
const SHORTEST_STEP_NANOSECONDS: c_long = 20_000;
const LONGEST_STEP_NANOSECONDS: c_long = 10_000_000;

/// It uses only system calls, so a signal handler can make and start one.
pub(super) struct Timer {
    id: c_long,
    last_pc: u64,
    step_nanoseconds: c_long,
}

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
        (result == 0).then(|| Self { id: id.into(), last_pc: 0, step_nanoseconds: 0 })
    }

    /// Has it go off once, when the thread has run a little from `pc`. One that repeated could come
    /// again before a slow handler had returned.
    pub(super) fn step_from(&mut self, pc: u64) {
        // Where returning from the handler takes a whole step, the thread would never move.
        let has_moved = mem::replace(&mut self.last_pc, pc) != pc;
        let step = if has_moved { 0 } else { 2 * self.step_nanoseconds };
        self.step_nanoseconds = step.clamp(SHORTEST_STEP_NANOSECONDS, LONGEST_STEP_NANOSECONDS);

        let after = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
        let setting =
            libc::itimerspec { it_interval: after(0), it_value: after(self.step_nanoseconds) };
        let no_old_setting = ptr::null_mut::<libc::itimerspec>();
        // SAFETY: the timer exists, and the kernel only reads the setting.
        unsafe { libc::syscall(libc::SYS_timer_settime, self.id, 0u64, &setting, no_old_setting) };
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and this is its only owner.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}
