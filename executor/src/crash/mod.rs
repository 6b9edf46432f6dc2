//! Crash reports: a signal handler that has another process look at this one.
//!
//! C programs often crash inside `malloc`, with its lock held and its heap in ruins, so nothing
//! that unwinds or reads DWARF can be trusted to run here. The handler allocates nothing. It starts
//! `jitscope executor --report-crash PID,SIGINFO,UCONTEXT`, which reads this process's memory and
//! writes to its standard error. Then the signal takes its usual course: same status, same core.

mod stack;

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, Write};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::sync::OnceCell;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{PTracer, Pid, WaitOptions, getpid, set_ptracer, waitpid};
use rustix::thread::gettid;

/// The signals by which a program crashes.
pub const SIGNALS: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];

/// Holds other threads still during a report. Debuggers pass it on without stopping.
const PARK: c_int = libc::SIGURG;

struct Reporter {
    binary: CString,
    /// A program's forked children crash in silence, as they would natively.
    process: Pid,
}

static REPORTER: OnceCell<Reporter> = OnceCell::new();
static CRASHED: AtomicBool = AtomicBool::new(false);

/// From now on, a crash of this process is reported on standard error by the `jitscope` command at
/// `binary`: signal, fault address, and a backtrace through JIT'd and host frames.
///
/// This replaces the handlers of `SIGSEGV`, `SIGBUS`, `SIGILL`, `SIGFPE`, `SIGABRT`, `SIGTRAP` and
/// `SIGSYS`, and gives the calling thread a stack for them. A handler that is installed later wins.
pub fn report_crashes(binary: &Path) -> io::Result<()> {
    let binary = CString::new(std::path::absolute(binary)?.as_os_str().as_bytes())?;
    REPORTER.set(Reporter { binary, process: getpid() }).map_err(|_| {
        io::Error::new(io::ErrorKind::AlreadyExists, "crashes are being reported already")
    })?;
    stack::install();
    SIGNALS.into_iter().for_each(|signal| handle(signal, on_crash));
    Ok(())
}

/// The address of a `pthread_create` whose threads can report a stack overflow, if reports are on.
pub fn thread_creator() -> Option<u64> {
    REPORTER.get().map(|_| stack::create_thread as *const () as u64)
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

fn handle(signal: c_int, handler: Handler) {
    // SAFETY: zeroes are a valid `sigaction`, and both handlers are safe to run at any point.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        // The program's handlers must not run once it has crashed. Only Ctrl-C gets through, since
        // the report may be stuck behind a full pipe.
        libc::sigfillset(&mut action.sa_mask);
        libc::sigdelset(&mut action.sa_mask, libc::SIGINT);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

extern "C" fn on_crash(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if let Some(reporter) = REPORTER.get().filter(|reporter| reporter.process == getpid()) {
        if CRASHED.swap(true, Ordering::SeqCst) {
            park(signal, info, context);
        }
        park_other_threads();
        if !reporter.run(info, context) {
            let _ = rustix::io::write(rustix::stdio::stderr(), b"error: the program crashed\n");
        }
    }
    // The signal is blocked until this returns, so it arrives with the registers of the fault.
    // SAFETY: `info` is what the kernel passed, or null from a handler that chains to this one.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if libc::syscall(
            libc::SYS_rt_tgsigqueueinfo,
            libc::getpid(),
            gettid().as_raw_pid(),
            signal,
            info,
        ) != 0
        {
            libc::raise(signal);
        }
    }
}

extern "C" fn park(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    loop {
        rustix::event::pause();
    }
}

/// Natively they would be dead by now. Left running, one could exit with a status of its own.
fn park_other_threads() {
    handle(PARK, park);
    let Ok(tasks) = rustix::fs::open(c"/proc/self/task", OFlags::CLOEXEC, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 512];
    let mut tasks = RawDir::new(tasks, &mut buffer);
    while let Some(Ok(task)) = tasks.next() {
        if let Some(thread) = task.file_name().to_str().ok().and_then(|id| id.parse::<c_int>().ok())
        {
            // SAFETY: these take no pointers. This thread has the signal blocked for good.
            unsafe {
                if thread != gettid().as_raw_pid() {
                    libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, PARK);
                }
            }
        }
    }
}

impl Reporter {
    /// Whether a report was written.
    fn run(&self, info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
        let mut details = [0; 64];
        let _ = write!(&mut details[..], "{},{},{}", self.process, info.addr(), context.addr());
        let details = CStr::from_bytes_until_nul(&details).unwrap_or_default();
        let [a, b, c, d] = [c"jitscope", c"executor", c"--report-crash", details].map(CStr::as_ptr);
        let arguments = [a, b, c, d, ptr::null()];
        let environment = [ptr::null_mut()];
        // Yama lets a child read this process only if asked to. Without Yama this fails.
        let _ = set_ptracer(PTracer::ProcessID(self.process));
        let mut child = 0;
        // SAFETY: both lists end in null and outlive the call. With no actions or attributes,
        // glibc's `posix_spawn` neither allocates nor locks.
        let failure = unsafe {
            let (binary, arguments) = (self.binary.as_ptr(), arguments.as_ptr().cast());
            libc::posix_spawn(
                &mut child,
                binary,
                ptr::null(),
                ptr::null(),
                arguments,
                environment.as_ptr(),
            )
        };
        failure == 0
            && match retry_on_intr(|| waitpid(Pid::from_raw(child), WaitOptions::empty())) {
                Ok(ended) => ended.is_some_and(|(_, status)| status.exit_status() == Some(0)),
                // The program ignores `SIGCHLD`, so there is no status.
                Err(error) => error == Errno::CHILD,
            }
    }
}
