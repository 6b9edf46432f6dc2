//! Abandoning a call that runs away, and keeping its thread and the process.
//!
//! Each call starts with a `setjmp`. To interrupt it, its thread is signalled. At a [safe
//! point](safe_point) the handler jumps back to the start. Inside libc, it has libc return to a
//! function that does. Anywhere else, it sets a timer to look again.
//!
//! Nothing is unwound: compilers describe clean-ups only for calls, and C++ terminates anywhere else.

mod libc_frames;
mod safe_point;
mod streams;
mod timer;

use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, process, ptr};

use jitscope_jit_runtime::loaded_file::LoadedFile;
use once_cell::sync::OnceCell;
use safe_point::Runtime;
use timer::Timer;

use crate::arch::{self, JumpBuffer};
use crate::error::RequestError;
use crate::lock;

/// Debuggers pass it on without stopping, and one that comes late is ignored.
const SIGNAL: c_int = libc::SIGURG;

/// The least time between two signals to a thread that is not signalling itself. It grows with the
/// wait, or a slow handler, as under an emulator, would leave the thread no time to get out of libc.
const REMINDER: Duration = Duration::from_millis(1);

const PATIENCE: Duration = Duration::from_secs(5);

static RUNTIME: OnceCell<Runtime> = OnceCell::new();
/// A forked child may have a copy of a changed return address, and must not answer for its parent.
static PROCESS: OnceCell<u32> = OnceCell::new();
static RUNNING: Mutex<Vec<Arc<Call>>> = Mutex::new(Vec::new());
static ENDED: Condvar = Condvar::new();

thread_local! {
    /// The call that this thread's handler may abandon.
    static CURRENT: Cell<*const Call> = const { Cell::new(ptr::null()) };
}

struct Call {
    thread: libc::pthread_t,
    is_unwanted: AtomicBool,
    was_abandoned: AtomicBool,
    start: UnsafeCell<JumpBuffer>,
    timer: Cell<Option<Timer>>,
}

// SAFETY: only the call's own thread uses the buffer and the timer.
unsafe impl Sync for Call {}

/// Lets this process's calls be interrupted. It must do nothing but serve one controller, and have
/// loaded none of that one's libraries yet.
pub fn allow_interrupts() {
    PROCESS.get_or_init(process::id);
    // SAFETY: only their names and addresses are read, and what a process starts with stays loaded.
    RUNTIME.get_or_init(|| Runtime::of(&unsafe { LoadedFile::all() }));
}

/// Runs `enter`, which calls linked code. If it gets a buffer, it must `setjmp` to that first.
pub(crate) fn interruptible<T>(enter: impl FnOnce(*mut JumpBuffer) -> T) -> T {
    if RUNTIME.get().is_none() {
        return enter(ptr::null_mut());
    }
    // The threads that take overlapping requests start with every signal blocked.
    thread_local!(static HAS_CALLED: Cell<bool> = const { Cell::new(false) });
    if !HAS_CALLED.replace(true) {
        unblock_signal();
    }
    let call = Arc::new(Call {
        // SAFETY: this takes no argument and cannot fail.
        thread: unsafe { libc::pthread_self() },
        is_unwanted: AtomicBool::new(false),
        was_abandoned: AtomicBool::new(false),
        start: UnsafeCell::new(JumpBuffer::new()),
        timer: Cell::new(None),
    });
    lock(&RUNNING).push(Arc::clone(&call));
    let result = with_current(Arc::as_ptr(&call), || enter(call.start.get()));
    drop(call.timer.take());
    if call.was_abandoned.load(Ordering::Relaxed) {
        // The handler has not returned to do this.
        unblock_signal();
        streams::unlock();
    }
    lock(&RUNNING).retain(|other| !Arc::ptr_eq(other, &call));
    if call.is_unwanted.load(Ordering::Relaxed) {
        ENDED.notify_all();
    }
    result
}

/// Runs the executor's own `work` for linked code, which is never abandoned half done.
pub(crate) fn shielded<T>(work: impl FnOnce() -> T) -> T {
    with_current(ptr::null(), work)
}

/// Abandons this thread's call now, if that is wanted.
///
/// # Safety
///
/// No Rust frame between here and the linked code has anything to drop.
pub(crate) unsafe fn check() {
    if unwanted_call().is_some() {
        // SAFETY: the caller's promise.
        unsafe { abandon() }
    }
}

fn unwanted_call<'c>() -> Option<&'c Call> {
    // SAFETY: `interruptible` keeps the call while it is current, which its callees do not outlast.
    unsafe { CURRENT.get().as_ref() }.filter(|call| call.is_unwanted.load(Ordering::Relaxed))
}

/// # Safety
///
/// As for [`check`], and there is a current call.
unsafe fn abandon() -> ! {
    unsafe extern "C" {
        fn _longjmp(buffer: *mut JumpBuffer, value: c_int) -> !;
    }
    // SAFETY: the buffer was filled before the linked code ran, by a frame that is still there.
    unsafe {
        if PROCESS.get() != Some(&process::id()) {
            libc::_exit(128 + libc::SIGINT);
        }
        let call = &*CURRENT.replace(ptr::null());
        call.was_abandoned.store(true, Ordering::Relaxed);
        _longjmp(call.start.get(), 1)
    }
}

/// What libc returns to in place of its caller. That address is lost, so there is no way back.
extern "C" fn on_return() -> ! {
    // SAFETY: libc was called at a safe point of the call that is still current.
    unsafe { abandon() }
}

/// Waits until every call that is running now has ended, and says how many had to be abandoned.
pub(crate) fn interrupt_all() -> Result<usize, RequestError> {
    static TURN: Mutex<()> = Mutex::new(());
    RUNTIME.get().ok_or(RequestError::NoInterrupts)?;
    let _turn = lock(&TURN);
    let _handler = Handler::install();
    let mut running = lock(&RUNNING);
    let calls = running.clone();
    let mark = |is_unwanted| {
        calls.iter().for_each(|call| call.is_unwanted.store(is_unwanted, Ordering::Relaxed));
    };
    mark(true);
    let start = Instant::now();
    while running.iter().any(|call| call.is_unwanted.load(Ordering::Relaxed)) {
        let waited = start.elapsed();
        if waited > PATIENCE {
            mark(false);
            return Err(RequestError::Uninterruptible(PATIENCE));
        }
        for call in running.iter().filter(|call| call.is_unwanted.load(Ordering::Relaxed)) {
            // SAFETY: the thread cannot end while its call is on the locked list.
            unsafe { libc::pthread_kill(call.thread, SIGNAL) };
        }
        let pause = REMINDER.max(waited / 4);
        running = ENDED.wait_timeout(running, pause).unwrap_or_else(PoisonError::into_inner).0;
    }
    Ok(calls.iter().filter(|call| call.was_abandoned.load(Ordering::Relaxed)).count())
}

fn with_current<T>(call: *const Call, work: impl FnOnce() -> T) -> T {
    let outer = CURRENT.replace(call);
    let result = work();
    CURRENT.set(outer);
    result
}

fn unblock_signal() {
    // SAFETY: zeroes are the empty set.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, SIGNAL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
    }
}

/// Borrows the signal from the program, whose own action this holds.
struct Handler(libc::sigaction);

impl Handler {
    fn install() -> Self {
        // SAFETY: zeroes are a valid `sigaction`, and the handler is safe to run at any point.
        unsafe {
            let [mut action, mut before]: [libc::sigaction; 2] = mem::zeroed();
            action.sa_sigaction = on_signal as *const () as libc::sighandler_t;
            // Without SA_RESTART, so that a system call ends where that can be seen.
            action.sa_flags = libc::SA_SIGINFO;
            libc::sigaction(SIGNAL, &action, &mut before);
            Self(before)
        }
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: this is the action that the program had.
        unsafe { libc::sigaction(SIGNAL, &self.0, ptr::null_mut()) };
    }
}

extern "C" fn on_signal(_: c_int, _: *mut c_void, context: &mut libc::ucontext_t) {
    let (Some(runtime), Some(call)) = (RUNTIME.get(), unwanted_call()) else { return };
    let stop = arch::stopped_at(context);
    // SAFETY: at a safe point only this frame is ours, and the word is a return address of this thread.
    unsafe {
        if runtime.is_safe_point(&stop) {
            abandon()
        }
        let redirected = arch::as_return_address(on_return);
        match runtime.return_from_libc(&stop) {
            Some(word) if word.read() == redirected => {}
            Some(word) if !runtime.contains(word.read()) => word.write(redirected),
            _ => {
                let mut timer = call.timer.take().or_else(|| Timer::new(SIGNAL));
                if let Some(timer) = &mut timer {
                    timer.step_from(stop.pc);
                }
                call.timer.set(timer);
            }
        }
    }
}
