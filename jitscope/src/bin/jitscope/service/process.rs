//! Forking, signals and the environment: what only the owner of a whole process may touch.

use std::ffi::{OsStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jitscope_executor::{Executor, crash};
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};

/// The running binary, even if its file has been replaced since.
pub(crate) const THIS_BINARY: &str = "/proc/self/exe";

/// Permission to do with this process whatever a controller asks, and proof that it has one thread.
/// So whoever starts a second gives this up first.
pub(crate) struct WholeProcess(());

impl WholeProcess {
    /// Hands the process over.
    ///
    /// # Safety
    ///
    /// The process has one thread, and the caller starts no other while this lives. Its controllers
    /// are trusted to send sound code.
    pub(crate) unsafe fn claim() -> Self {
        Self(())
    }

    pub(super) fn executor(self) -> Arc<Executor> {
        jitscope_executor::allow_interrupts();
        // SAFETY: `claim` vouches for the code that controllers send.
        unsafe { Executor::new() }
    }

    /// Returns the child's id in the parent, and `None` in the child, which gets `farewell` when
    /// the parent ends.
    pub(super) fn fork(&self, farewell: Signal) -> io::Result<Option<Pid>> {
        let parent = getpid();
        // SAFETY: there is one thread, so the child inherits no lock that is held.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let armed = set_parent_process_death_signal(Some(farewell));
                if armed.is_err() || getppid() != Some(parent) {
                    // SAFETY: this takes no pointer, and does not return.
                    unsafe { libc::_exit(1) }
                }
                Ok(None)
            }
            child => Ok(Pid::from_raw(child)),
        }
    }

    /// Takes over a descriptor that this process left open when it started itself again.
    pub(crate) fn inherit(&self, descriptor: RawFd) -> io::Result<OwnedFd> {
        // SAFETY: a number that is not open is refused, and nothing else here knows of this one.
        unsafe {
            match libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(OwnedFd::from_raw_fd(descriptor)),
            }
        }
    }

    /// Takes a name and value that the C library can hold.
    pub(super) fn set_variable(&self, name: &OsStr, value: &OsStr) {
        // SAFETY: there is no other thread to read the environment meanwhile.
        unsafe { std::env::set_var(name, value) }
    }
}

/// Lets a write to a closed pipe end the process, as C programs expect. Rust ignores the signal.
pub(crate) fn restore_sigpipe() {
    restore(libc::SIGPIPE);
}

static INHERITED_NO_SIGCHLD: AtomicBool = AtomicBool::new(false);

/// Lets this process learn how its children end, even if its parent had it ignore them.
pub(crate) fn heed_sigchld() {
    INHERITED_NO_SIGCHLD.store(is_ignored(libc::SIGCHLD), Ordering::Relaxed);
    restore(libc::SIGCHLD);
}

/// Undoes [`heed_sigchld`], for a program that runs in this process.
pub(crate) fn restore_sigchld() {
    if INHERITED_NO_SIGCHLD.load(Ordering::Relaxed) {
        // SAFETY: ignoring a signal runs no code here.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
    }
}

/// Forgets how the listener happened to be started, such as under `nohup` or in the background.
pub(super) fn restore_all_signals() {
    (1..=libc::SIGRTMAX()).for_each(restore);
    mask(libc::SIG_SETMASK, &set_of([]));
}

/// Lets a spawned executor outlive the Ctrl-C that its terminal, or a notebook's server, sends to the
/// whole process group. A host that does not handle that dies of it, and takes the executor along.
pub(super) fn outlive_ctrl_c() {
    if is_ignored(libc::SIGINT) {
        return;
    }
    // SAFETY: zeroes are a valid `sigaction`, and the handler is safe to run at any point.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_sigint as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGINT, &action, ptr::null_mut());
    }
}

/// Undoes [`outlive_ctrl_c`], for a program that is about to have the process to itself.
pub(super) fn heed_ctrl_c() {
    if action_of(libc::SIGINT) == on_sigint as *const () as libc::sighandler_t {
        restore(libc::SIGINT);
    }
}

/// The signal still ends the process if it comes from the code itself, or from `Process::signal`.
extern "C" fn on_sigint(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    // SAFETY: every `siginfo_t` has room for a sender, and these calls take no pointers.
    unsafe {
        if info.si_code == libc::SI_QUEUE || info.si_pid() == libc::getpid() {
            restore(signal);
            libc::raise(signal);
        }
    }
}

fn restore(signal: c_int) {
    // SAFETY: the default action runs no code here. Signals that cannot be changed are refused.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Runs `start`, whose new threads will never be picked for a signal meant for the program.
pub(super) fn without_signals<T>(start: impl FnOnce() -> T) -> T {
    let own_doing = |signal: &c_int| crash::SIGNALS.contains(signal) || *signal == libc::SIGPIPE;
    let sent_by_others = (1..=libc::SIGRTMAX()).filter(|signal| !own_doing(signal));
    let before = mask(libc::SIG_BLOCK, &set_of(sent_by_others));
    let value = start();
    mask(libc::SIG_SETMASK, &before);
    value
}

/// Signals as input, for a process that looks after others.
pub(super) struct Signals(File);

/// What a signal means to such a process.
pub(super) enum Signalled {
    /// Some child changed state.
    Child,
    /// It is asked to end.
    Stop,
}

impl Signals {
    /// Takes the signals over, for this thread and those that it starts.
    pub(super) fn take() -> io::Result<Self> {
        let from_terminal = [libc::SIGINT, libc::SIGHUP].into_iter().filter(|&s| !is_ignored(s));
        let set = set_of(from_terminal.chain([libc::SIGTERM, libc::SIGCHLD]));
        mask(libc::SIG_BLOCK, &set);
        // SAFETY: `set` is initialised.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor => Ok(Self(unsafe { File::from_raw_fd(descriptor) })),
        }
    }

    /// Lets the signals act again.
    pub(super) fn release(self) {
        mask(libc::SIG_SETMASK, &set_of([]));
    }

    /// Waits for one.
    pub(super) fn next(&self) -> io::Result<Signalled> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.0).read_exact(&mut record)?;
        let is_child = record.starts_with(&libc::SIGCHLD.to_ne_bytes());
        Ok(if is_child { Signalled::Child } else { Signalled::Stop })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_ignored(signal: c_int) -> bool {
    action_of(signal) == libc::SIG_IGN
}

fn action_of(signal: c_int) -> libc::sighandler_t {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: this only fills in `action`, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    }
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: zeroes are the empty set, and a number that is no signal is refused.
    unsafe {
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

fn mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    before
}

/// Has this process's crashes reported, unless a sanitizer is there to do that.
pub(crate) fn report_crashes() -> io::Result<()> {
    match jitscope_executor::has_sanitizer() {
        true => Ok(()),
        false => jitscope::report_crashes(Path::new(THIS_BINARY)),
    }
}
