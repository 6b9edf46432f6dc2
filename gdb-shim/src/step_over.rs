//! Getting a thread past gdb's breakpoint on a rendezvous, where that takes a real step.

use crate::arch::{BREAKPOINT, PAST_BREAKPOINT};
use crate::sys::{self, Registers, Status};
use crate::wire::Tid;

/// Steps a thread that has trapped, with the `original` code in place of the breakpoint. The engine's
/// lock keeps other threads from the rendezvous meanwhile.
pub(crate) fn step_over(tid: Tid, original: u32) -> Option<Status> {
    let registers = Registers::read(tid)?;
    let (pc, sp) = (registers.position().pc - PAST_BREAKPOINT, registers.position().sp);
    let write = |word: u64| sys::request(sys::POKETEXT, tid, pc as usize, word as usize);
    let trap = sys::request(sys::PEEKTEXT, tid, pc as usize, 0)?;
    let mask = u64::MAX >> (64 - 8 * BREAKPOINT.len());
    registers.at(pc, sp).write(tid);
    write(trap & !mask | u64::from(original) & mask)?;
    let status =
        sys::request(sys::SINGLESTEP, tid, 0, 0).and_then(|_| sys::wait_through_signals(tid));
    write(trap);
    status
}
