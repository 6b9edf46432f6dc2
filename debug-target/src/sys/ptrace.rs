//! `ptrace` requests.
//!
//! Threads are taken with `PTRACE_SEIZE`, so one can be stopped without sending it a signal that
//! would have to be told from the program's own. Every request but [`seize`] and [`interrupt`]
//! needs a stopped thread, and fails with `ESRCH` once the thread has been killed.

use std::io;
use std::ptr::without_provenance_mut;

use libc::{c_int, c_long, c_uint, c_void};

use super::checked;
use crate::ids::Tid;
use crate::signal::{Signal, SignalInfo, SignalSet};

/// How a stopped thread goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    Continue,
    Step,
    /// Until it next enters or leaves a system call.
    Syscall,
    /// Not at all, until its stopped process is sent SIGCONT.
    Listen,
    Detach,
}

/// # Safety
///
/// `data` must be valid for what `request` reads or writes through it.
unsafe fn request(
    request: c_uint,
    tid: Tid,
    address: usize,
    data: *mut c_void,
) -> io::Result<c_long> {
    // SAFETY: the caller vouches for `data`.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request as c_long, tid.0, address, data) })
}

/// A request whose arguments are both plain numbers.
fn command(command: c_uint, tid: Tid, address: usize, value: usize) -> io::Result<()> {
    // SAFETY: this module passes only requests that treat neither argument as our memory.
    unsafe { request(command, tid, address, without_provenance_mut(value)) }.map(drop)
}

/// A request that reads or writes at most `N` bytes.
fn exchange<const N: usize>(
    command: c_uint,
    tid: Tid,
    address: usize,
    mut bytes: [u8; N],
) -> io::Result<[u8; N]> {
    // SAFETY: each caller in this module picks `N` as the size that its request transfers.
    unsafe { request(command, tid, address, bytes.as_mut_ptr().cast()) }?;
    Ok(bytes)
}

pub(crate) fn seize(tid: Tid, options: c_int) -> io::Result<()> {
    command(libc::PTRACE_SEIZE, tid, 0, options as usize)
}

pub(crate) fn set_options(tid: Tid, options: c_int) -> io::Result<()> {
    command(libc::PTRACE_SETOPTIONS, tid, 0, options as usize)
}

pub(crate) fn interrupt(tid: Tid) -> io::Result<()> {
    command(libc::PTRACE_INTERRUPT, tid, 0, 0)
}

/// The kernel heeds `signal` only if the thread stopped on its way to receiving one.
pub(crate) fn restart(tid: Tid, how: Restart, signal: Option<Signal>) -> io::Result<()> {
    let request = match how {
        Restart::Continue => libc::PTRACE_CONT,
        Restart::Step => libc::PTRACE_SINGLESTEP,
        Restart::Syscall => libc::PTRACE_SYSCALL,
        Restart::Listen => libc::PTRACE_LISTEN,
        Restart::Detach => libc::PTRACE_DETACH,
    };
    command(request, tid, 0, signal.map_or(0, |signal| signal.0 as usize))
}

/// The new thread, former thread or exit status that goes with an event.
pub(crate) fn event_message(tid: Tid) -> io::Result<i32> {
    exchange(libc::PTRACE_GETEVENTMSG, tid, 0, [0; 8]).map(|bytes| u64::from_ne_bytes(bytes) as i32)
}

pub(crate) fn signal_info(tid: Tid) -> io::Result<SignalInfo> {
    exchange(libc::PTRACE_GETSIGINFO, tid, 0, [0; 128]).map(SignalInfo)
}

pub(crate) fn set_signal_info(tid: Tid, info: &SignalInfo) -> io::Result<()> {
    exchange(libc::PTRACE_SETSIGINFO, tid, 0, info.0).map(drop)
}

/// The signals that have been sent to this one thread and not yet received.
pub(crate) fn queued_signals(tid: Tid) -> impl Iterator<Item = SignalInfo> {
    (0..).map_while(move |off| {
        let which = libc::ptrace_peeksiginfo_args { off, flags: 0, nr: 1 };
        let mut info = SignalInfo([0; 128]);
        let (which, into) = ((&raw const which).expose_provenance(), info.0.as_mut_ptr().cast());
        // SAFETY: the kernel reads `which` and writes the one `siginfo_t` that it asks for.
        let count = unsafe { request(libc::PTRACE_PEEKSIGINFO, tid, which, into) };
        matches!(count, Ok(1)).then_some(info)
    })
}

pub(crate) fn blocked_signals(tid: Tid) -> io::Result<SignalSet> {
    exchange(libc::PTRACE_GETSIGMASK, tid, 8, [0; 8]).map(u64::from_ne_bytes).map(SignalSet)
}

pub(crate) fn set_blocked_signals(tid: Tid, signals: SignalSet) -> io::Result<()> {
    exchange(libc::PTRACE_SETSIGMASK, tid, 8, signals.0.to_ne_bytes()).map(drop)
}

/// Whether a thread that stopped at a system call is entering it.
pub(crate) fn is_entering_syscall(tid: Tid) -> io::Result<bool> {
    let [operation] = exchange(libc::PTRACE_GET_SYSCALL_INFO, tid, 1, [0])?;
    Ok(operation == libc::PTRACE_SYSCALL_INFO_ENTRY)
}

#[allow(dead_code, reason = "not every CPU has registers there")]
pub(crate) fn read_user_word(tid: Tid, offset: usize) -> io::Result<u64> {
    exchange(libc::PTRACE_PEEKUSER, tid, offset, [0; 8]).map(u64::from_ne_bytes)
}

#[allow(dead_code, reason = "not every CPU has registers there")]
pub(crate) fn write_user_word(tid: Tid, offset: usize, value: u64) -> io::Result<()> {
    command(libc::PTRACE_POKEUSER, tid, offset, value as usize)
}

/// Reads the register set that an ELF note type names, and returns its size.
pub(crate) fn read_registers(tid: Tid, note: usize, into: &mut [u8]) -> io::Result<usize> {
    let mut buffer = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // SAFETY: the kernel writes at most `iov_len` bytes, and then the length.
    unsafe { request(libc::PTRACE_GETREGSET, tid, note, (&raw mut buffer).cast()) }?;
    Ok(buffer.iov_len)
}

pub(crate) fn write_registers(tid: Tid, note: usize, from: &[u8]) -> io::Result<()> {
    let mut buffer = libc::iovec { iov_base: from.as_ptr().cast_mut().cast(), iov_len: from.len() };
    // SAFETY: the kernel only reads the bytes, and writes only the length.
    unsafe { request(libc::PTRACE_SETREGSET, tid, note, (&raw mut buffer).cast()) }.map(drop)
}
