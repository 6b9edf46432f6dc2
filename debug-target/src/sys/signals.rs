//! Signals and wait statuses.
//!
//! A pidfd does not wake when a thread stops under ptrace; only SIGCHLD tells. So the server
//! blocks SIGCHLD and reads it from a descriptor, along with the signals that ask it to end.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use super::checked;
use crate::ids::{Pid, ThreadId, Tid};
use crate::signal::{Exit, Signal};

/// What `waitpid` says of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ended(Exit),
    /// Stopped on its way to receiving a signal.
    Signal(Signal),
    /// Stopped entering or leaving a system call.
    Syscall,
    /// Stopped because its whole process is, by SIGSTOP or Ctrl-Z.
    JobStop,
    /// Stopped with one of the `PTRACE_EVENT_*`.
    Event(i32),
}

impl Status {
    fn decode(raw: i32) -> Self {
        match (libc::WSTOPSIG(raw), raw >> 16) {
            _ if !libc::WIFSTOPPED(raw) => Self::Ended(Exit::from_status(raw)),
            (signal, 0) if signal == libc::SIGTRAP | 0x80 => Self::Syscall,
            (signal, 0) => Self::Signal(Signal(signal)),
            (signal, libc::PTRACE_EVENT_STOP) if signal != libc::SIGTRAP => Self::JobStop,
            (_, event) => Self::Event(event),
        }
    }
}

/// The next status of any child or tracee of this thread. `None` if there is none to be had.
pub fn wait(block: bool) -> Option<(Tid, Status)> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG };
    let mut raw = 0;
    let tid = loop {
        // SAFETY: `raw` is a live integer.
        match checked(unsafe { libc::waitpid(-1, &raw mut raw, flags) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return None,
            Ok(tid) => break Tid(tid),
        }
    };
    Some((tid, Status::decode(raw)))
}

/// As a blocking [`wait`], but the status stays until the thread is restarted or [reaped](reap).
pub(crate) fn peek() -> Option<(Tid, Status)> {
    let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, and a call that succeeds fills in a child's fields.
    let (tid, code, value) = unsafe {
        let mut info: libc::siginfo_t = MaybeUninit::zeroed().assume_init();
        while let Err(error) = checked(libc::waitid(libc::P_ALL, 0, &raw mut info, flags)) {
            if error.kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
        (Tid(info.si_pid()), info.si_code, info.si_status())
    };
    let status = match code {
        libc::CLD_EXITED => Status::Ended(Exit::Code(value as u8)),
        libc::CLD_KILLED => Status::Ended(Exit::Signal(Signal(value))),
        libc::CLD_DUMPED => Status::Ended(Exit::CoreDump(Signal(value))),
        _ => Status::decode(libc::W_STOPCODE(value)),
    };
    Some((tid, status))
}

/// Consumes a thread's status. One that has ended is then handed on to its parent.
pub(crate) fn reap(tid: Tid) {
    // SAFETY: the call is given no pointer.
    unsafe { libc::waitpid(tid.0, null_mut(), libc::__WALL) };
}

/// Sends a signal to a traced thread that has not been reaped.
pub fn signal_thread(tid: Tid, signal: Signal) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_tkill, tid.0, signal.0) };
}

/// Sends SIGSTOP to a thread that another process traces, and says whether there was one.
pub fn stop(thread: ThreadId) -> bool {
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, thread.pid.0, thread.tid.0, libc::SIGSTOP) == 0 }
}

/// Kills a child or tracee that has not been reaped, so that its number is still its own.
pub fn kill(pid: Pid) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::kill(pid.0, libc::SIGKILL) };
}

/// Kills the process group that an unreaped child leads.
pub fn kill_group(leader: Pid) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::killpg(leader.0, libc::SIGKILL) };
}

/// While this lives, SIGCHLD and the requests to end make a descriptor readable.
pub struct SignalFd {
    descriptor: OwnedFd,
    mask_before: libc::sigset_t,
}

impl SignalFd {
    pub fn new() -> io::Result<Self> {
        // An ignored request to end stays ignored, as `nohup` expects.
        let endings = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];
        let wanted = endings.into_iter().filter(|&signal| !is_ignored(signal));
        let mut signals = set_of(wanted.chain([libc::SIGCHLD]));
        let mut mask_before = set_of([]);
        // SAFETY: both sets are initialised, and the new descriptor has no other owner.
        unsafe {
            if is_ignored(libc::SIGCHLD) {
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            }
            let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
            let descriptor = OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &signals, flags))?);
            // The server goes on writing to its terminal after it has lent that to a program.
            libc::sigaddset(&raw mut signals, libc::SIGTTOU);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const signals, &raw mut mask_before);
            Ok(Self { descriptor, mask_before })
        }
    }

    /// Takes the waiting signals, and says whether one of them asks the server to end.
    pub fn take(&self) -> bool {
        const RECORD: usize = size_of::<libc::signalfd_siginfo>();
        let mut records = [0; 4 * RECORD];
        let length = rustix::io::read(&self.descriptor, &mut records).unwrap_or(0);
        records[..length]
            .chunks(RECORD)
            .any(|record| !record.starts_with(&libc::SIGCHLD.to_ne_bytes()))
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for SignalFd {
    fn drop(&mut self) {
        // SAFETY: the set is initialised.
        unsafe {
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.mask_before, null_mut())
        };
    }
}

/// Blocks or unblocks signals for this thread, and for those that it goes on to start.
pub fn set_blocked(signals: &[i32], is_blocked: bool) {
    let how = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: the set is initialised.
    unsafe { libc::pthread_sigmask(how, &set_of(signals.iter().copied()), null_mut()) };
}

pub(super) fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: a `sigset_t` is an array of integers, and all zeros is the empty set.
    let mut set = unsafe { MaybeUninit::zeroed().assume_init() };
    for signal in signals {
        // SAFETY: the set is initialised.
        unsafe { libc::sigaddset(&raw mut set, signal) };
    }
    set
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal, null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
