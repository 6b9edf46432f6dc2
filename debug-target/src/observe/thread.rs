//! A thread that is stopped for its tracer.

use std::io;

use jitscope_debug_object::Machine;
use jitscope_inspect::stacks::{CRASHES, Registers};

use crate::arch::native::General;
use crate::ids::{Address, Tid};
use crate::procfs::{self, Status};
use crate::signal::{Signal, SignalSet};
use crate::sys::ptrace;

pub(super) fn registers(tid: Tid) -> io::Result<Registers> {
    let mut bytes = [0; 512];
    let length = ptrace::read_registers(tid, libc::NT_PRSTATUS as usize, &mut bytes)?;
    Registers::from_status(Machine::HOST, &bytes[..length]).map_err(io::Error::other)
}

pub(super) fn name(tid: Tid) -> Option<String> {
    procfs::name_and_core(tid).map(|(name, _)| name)
}

/// Where a thread is asleep in a system call, and the call's first argument.
pub(super) fn asleep_at(tid: Tid) -> Option<(Address, u64)> {
    let line = std::fs::read_to_string(procfs::path(tid, "syscall")).ok()?;
    let mut numbers = line.split_whitespace().filter_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    let (argument, pc) = (numbers.next()?, numbers.next_back()?);
    Some((Address(pc), argument))
}

/// A few system calls, such as `epoll_wait`, fail with `EINTR` whenever a tracer stops their thread.
///
/// A program that catches signals expects that, and then keeps its own timeouts right. For any other
/// the call is made again. `before` is from [`asleep_at`].
pub(super) fn undo_interruption(tid: Tid, before: Option<(Address, u64)>) -> io::Result<()> {
    /// The C library's, for cancelling threads and changing their user.
    const INTERNAL: [i32; 2] = [32, 33];
    let mut general = General::read(tid)?;
    if general.result().cast_signed() != -i64::from(libc::EINTR) {
        return Ok(());
    }
    let interrupting = SignalSet::all_but(CRASHES.into_iter().chain(INTERNAL).map(Signal));
    if Status::read(tid)?.signals("SigCgt") & interrupting.0 == 0 {
        general.repeat_syscall(before);
        general.write(tid)?;
    }
    Ok(())
}
