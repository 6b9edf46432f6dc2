//! The few instructions that the server plants, recognises or carries out itself.

use jitscope_inspect::Memory;

use super::registers::General;
use crate::arch::Trivial;
use crate::ids::Address;
use crate::signal::SignalInfo;

/// `int3`. When it traps, the program counter is already past it.
pub const BREAKPOINT: [u8; 1] = [0xcc];
/// `nop`.
pub const NOP: [u8; 1] = [0x90];
/// `syscall`.
pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];

const RET: u8 = 0xc3;

/// Whether a SIGTRAP ends a step. `TRAP_BRKPT` is, oddly, the end of one over a system call.
pub(crate) fn is_step(trap: &SignalInfo) -> bool {
    matches!(trap.code(), libc::TRAP_TRACE | libc::TRAP_BRKPT)
}

/// Whether an instruction raised a SIGTRAP.
pub(crate) fn is_breakpoint(trap: &SignalInfo) -> bool {
    trap.code() == libc::SI_KERNEL
}

/// Whether what seems to have trapped at `address` is the end of an `int $3`.
pub(crate) fn is_other_trap(memory: &dyn Memory, address: Address) -> bool {
    let mut code = [0; 2];
    memory.read(address - 1, &mut code).is_ok() && code == [0xcd, 0x03]
}

/// An atomic operation is one instruction here.
pub(crate) fn starts_atomic_sequence(_: &dyn Memory, _: Address) -> bool {
    false
}

/// What the instruction that starts with `code` does, if it is trivial.
pub fn trivial(code: [u8; 4]) -> Option<Trivial> {
    Some(match code {
        [0x90, ..] => Trivial::Nothing(1),
        // `endbr64`, and a `nop` with a 32-bit displacement.
        [0xf3, 0x0f, 0x1e, 0xfa] => Trivial::Nothing(4),
        [0x0f, 0x1f, 0x80, _] => Trivial::Nothing(7),
        [RET, ..] => Trivial::Return,
        _ => return None,
    })
}

/// A thread that is at the start of a function, as it would be had that returned.
pub(crate) fn returned(memory: &dyn Memory, mut registers: General) -> Option<General> {
    let [caller] = memory.words(registers.sp()).ok()?;
    registers.set_pc(Address(caller));
    registers.set_sp(registers.sp() + 8);
    Some(registers)
}
