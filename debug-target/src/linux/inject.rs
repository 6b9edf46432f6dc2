//! Memory for lldb's expressions, got by having a stopped thread make a system call.

use std::io;

use super::inferior::Inferior;
use super::thread::State;
use crate::arch::native::SYSCALL;
use crate::error::{Error, Result};
use crate::ids::{Address, Tid};
use crate::signal::Signal;
use crate::sys::ptrace::{self, Restart};
use crate::sys::signals::Status;

impl Inferior {
    /// `protection` is a set of `PROT_*`.
    pub(super) fn map(&mut self, size: u64, protection: i32) -> Result<Address> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let arguments = [0, size, protection as u64, flags as u64, u64::MAX, 0];
        self.inject(libc::SYS_mmap, arguments).map(Address)
    }

    pub(super) fn unmap(&mut self, address: Address, size: u64) -> Result<()> {
        self.inject(libc::SYS_munmap, [address.0, size, 0, 0, 0, 0]).map(drop)
    }

    fn inject(&mut self, number: i64, arguments: [u64; 6]) -> Result<u64> {
        if let Some(running) = self.threads.values().find(|thread| !thread.is_still()) {
            return Err(Error::Running(running.id.tid));
        }
        let usable =
            self.threads.values().filter(|it| matches!(it.state, State::Stopped | State::AtSignal));
        let tid = usable.map(|thread| thread.id.tid).next().ok_or(Error::NoThread)?;
        // The entry point is executable even when the program counter is not.
        let place = Address(self.auxiliary_value(libc::AT_ENTRY).ok_or(Error::NoProcess)?);
        let code: [u8; SYSCALL.len()] = self.read_array(place)?;
        let (general, info) = (self.general(tid)?, ptrace::signal_info(tid)?);
        let blocked = self.thread(tid)?.block_signals()?;

        self.space.borrow_mut().lift(place);
        let result = (self.write(place, &SYSCALL))
            .and_then(|()| self.execute_syscall(tid, place, number, arguments));
        let restored = self.write(place, &code);
        self.space.borrow_mut().lower();

        self.set_general(tid, general)?;
        ptrace::set_signal_info(tid, &info)?;
        ptrace::set_blocked_signals(tid, blocked)?;
        match restored.and(result)?.cast_signed() {
            errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32).into()),
            value => Ok(value.cast_unsigned()),
        }
    }

    fn execute_syscall(
        &mut self,
        tid: Tid,
        place: Address,
        number: i64,
        arguments: [u64; 6],
    ) -> Result<u64> {
        let mut general = self.general(tid)?;
        general.set_pc(place);
        general.prepare_syscall(number, arguments);
        // A thread that stopped inside a system call spends its first step on leaving that.
        for _ in 0..2 {
            self.set_general(tid, general)?;
            ptrace::restart(tid, Restart::Step, None)?;
            let mut status = self.waits.next_of(tid);
            while let Some(Status::Event(libc::PTRACE_EVENT_STOP) | Status::JobStop) = status {
                ptrace::restart(tid, Restart::Step, None)?;
                status = self.waits.next_of(tid);
            }
            self.thread(tid)?.stopped(State::AtSignal);
            let after = self.general(tid)?;
            if status != Some(Status::Signal(Signal::TRAP)) {
                break;
            } else if after.pc() == place + SYSCALL.len() as u64 {
                return Ok(after.result());
            }
        }
        Err(io::Error::other("the program could not be made to execute a system call").into())
    }
}
