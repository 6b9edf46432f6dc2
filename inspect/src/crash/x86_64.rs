//! Registers by their DWARF numbers, and the frames of code that has no unwind rules.

use std::mem::offset_of;

use super::unwind::{Rule, Rules};
use crate::ids::Address;
use crate::memory::Memory;
use crate::read_error::ReadError;

const FRAME_POINTER: usize = 6;
pub(super) const STACK_POINTER: usize = 7;
pub(super) const PROGRAM_COUNTER: usize = 16;

/// The general registers of one frame, where they are known.
pub(super) type Registers = [Option<u64>; 17];

/// Reads a `ucontext_t`.
pub(super) fn registers_at(memory: &dyn Memory, context: Address) -> Result<Registers, ReadError> {
    use libc::*;
    let start = context + offset_of!(ucontext_t, uc_mcontext.gregs) as u64;
    let saved: [u64; 17] = memory.words(start)?;
    let order = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ];
    Ok(order.map(|register| Some(saved[register as usize])))
}

/// Right after a call, as when it went through a bad pointer.
pub(super) fn just_called() -> Rules {
    Rules {
        frame_address: Rule::Register(STACK_POINTER, 8),
        registers: vec![(PROGRAM_COUNTER, Rule::SavedAt(-8))],
        is_signal_frame: false,
    }
}

/// In a function that keeps a frame pointer.
pub(super) fn with_frame_pointer() -> Rules {
    Rules {
        frame_address: Rule::Register(FRAME_POINTER, 16),
        registers: vec![(PROGRAM_COUNTER, Rule::SavedAt(-8)), (FRAME_POINTER, Rule::SavedAt(-16))],
        is_signal_frame: false,
    }
}
