//! One synthetic stop: a thread that has stopped for a reason of its own first seems to have stopped
//! at a rendezvous, so that gdb reads an entry.
//!
//! gdb steps the thread off its breakpoint and continues it. The thread is then put back as it was.

use std::ffi::c_int;

use crate::arch;
use crate::sys::{self, Registers, SignalInfo, Status};
use crate::wire::{Position, Tid};

/// Leaves the red zone alone, whatever gdb writes to the stack.
const STACK_GAP: u64 = 256;

pub(crate) struct Announcement {
    pub(crate) tid: Tid,
    /// The thread's own stop.
    pub(crate) status: Status,
    /// Whether that is at the same rendezvous. gdb must then be able to unwind the stack throughout,
    /// to find the frames of its watchpoints, so the step is a real one.
    pub(crate) is_there: bool,
    pub(crate) has_stepped: bool,
    registers: Registers,
    signal: SignalInfo,
    /// Which watchpoints have fired.
    debug_status: Option<u64>,
}

/// Where `PTRACE_PEEKUSER` finds DR6.
fn debug_status() -> Option<usize> {
    Some(arch::DEBUG_REGISTERS? + 6 * size_of::<u64>())
}

fn set_debug_status(tid: Tid, value: u64) {
    debug_status().and_then(|at| sys::request(sys::POKEUSER, tid, at, value as usize));
}

/// Readies a thread whose stop gdb has not heard of to run on with no debugger. Returns the signal that
/// it is due.
pub(crate) fn abandon(tid: Tid, status: Status) -> Option<c_int> {
    if status == Status::TRAP && SignalInfo::read(tid)?.code() == arch::BREAKPOINT_CODE {
        let registers = Registers::read(tid)?;
        let own = registers.position();
        registers.at(own.pc - arch::PAST_BREAKPOINT, own.sp).write(tid);
    }
    Some(status.signal()).filter(|signal| ![0, sys::SIGTRAP, sys::SIGSTOP].contains(signal))
}

impl Announcement {
    /// Makes the thread look as if it had trapped at `rendezvous`.
    pub(crate) fn begin(tid: Tid, status: Status, rendezvous: u64) -> Option<Self> {
        let (registers, signal) = (Registers::read(tid)?, SignalInfo::read(tid)?);
        let debug_status = debug_status().and_then(|at| sys::request(sys::PEEKUSER, tid, at, 0));
        let (own, pc) = (registers.position(), rendezvous + arch::PAST_BREAKPOINT);
        let is_there =
            status == Status::TRAP && signal.code() == arch::BREAKPOINT_CODE && own.pc == pc;
        if !is_there {
            registers.at(pc, own.sp.wrapping_sub(STACK_GAP)).write(tid);
            SignalInfo::trap(arch::BREAKPOINT_CODE).write(tid);
        }
        set_debug_status(tid, 0);
        Some(Self { tid, status, is_there, has_stepped: false, registers, signal, debug_status })
    }

    /// Makes it look as if it had stepped to `pc`.
    pub(crate) fn seem_to_step(&self, pc: u64) {
        let sp = self.registers.position().sp.wrapping_sub(STACK_GAP);
        self.registers.at(pc, sp).write(self.tid);
        SignalInfo::trap(sys::TRAP_TRACE).write(self.tid);
    }

    /// Where the thread really is, if that is not at the rendezvous.
    pub(crate) fn true_position(&self) -> Option<Position> {
        let mut own = self.registers.position();
        if self.status == Status::TRAP && self.signal.code() == arch::BREAKPOINT_CODE {
            own.pc -= arch::PAST_BREAKPOINT;
        }
        (!self.is_there).then_some(own)
    }

    /// Puts the thread back at its own stop.
    pub(crate) fn restore(&self) {
        self.registers.write(self.tid);
        self.signal.write(self.tid);
        if let Some(value) = self.debug_status {
            set_debug_status(self.tid, value);
        }
    }
}
