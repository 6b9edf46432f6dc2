//! The few instructions that the server plants, recognises or carries out itself.

use jitscope_inspect::Memory;

use super::layout::LR;
use super::registers::General;
use crate::arch::Trivial;
use crate::ids::Address;
use crate::signal::SignalInfo;

/// `brk #0`. When it traps, the program counter is still on it.
pub const BREAKPOINT: [u8; 4] = BRK.to_le_bytes();
/// `nop`.
pub const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();
/// `svc #0`.
pub(crate) const SYSCALL: [u8; 4] = 0xd400_0001_u32.to_le_bytes();

const BRK: u32 = 0xd420_0000;
const RET: u32 = 0xd65f_03c0;
const IMMEDIATE: u32 = 0xffff << 5;

/// Whether a SIGTRAP ends a step. After a system call it seems to be from nobody's `kill`.
pub(crate) fn is_step(trap: &SignalInfo) -> bool {
    trap.code() == libc::TRAP_TRACE || trap.code() == libc::SI_USER && trap.sender() == 0
}

/// Whether an instruction raised a SIGTRAP.
pub(crate) fn is_breakpoint(trap: &SignalInfo) -> bool {
    trap.code() == libc::TRAP_BRKPT
}

/// Whether what trapped at `address` is a `brk` with another number, as from `__builtin_trap`.
pub(crate) fn is_other_trap(memory: &dyn Memory, address: Address) -> bool {
    instruction(memory, address).is_some_and(|code| code & !IMMEDIATE == BRK && code != BRK)
}

/// Whether the instruction at `address` is an exclusive load. A step before its store makes that
/// fail, so only the client, which knows to run the two together, can get a thread past them.
pub(crate) fn starts_atomic_sequence(memory: &dyn Memory, address: Address) -> bool {
    instruction(memory, address).is_some_and(|code| code & 0x3fc0_0000 == 0x0840_0000)
}

/// What the instruction `code` does, if it is trivial.
pub fn trivial(code: [u8; 4]) -> Option<Trivial> {
    match u32::from_le_bytes(code) {
        // `nop`, `bti c` and `bti jc`.
        0xd503_201f | 0xd503_245f | 0xd503_24df => Some(Trivial::Nothing(4)),
        RET => Some(Trivial::Return),
        _ => None,
    }
}

/// A thread that is at the start of a function, as it would be had that returned.
pub(crate) fn returned(_: &dyn Memory, mut registers: General) -> Option<General> {
    registers.set_pc(Address(registers.get(LR)));
    Some(registers)
}

fn instruction(memory: &dyn Memory, address: Address) -> Option<u32> {
    let mut code = [0; 4];
    memory.read(address, &mut code).ok().map(|()| u32::from_le_bytes(code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exclusive_loads_start_an_atomic_sequence() {
        let starts = |code: u32| starts_atomic_sequence(&&code.to_le_bytes()[..], Address(0));
        // `ldxr w1, [x0]`, `ldaxrb w1, [x0]` and `ldaxp x1, x2, [x0]`.
        assert!([0x885f_7c01, 0x085f_fc01, 0xc87f_8801].into_iter().all(starts));
        // `stxr w2, w1, [x0]`, `ldar w1, [x0]` and `ldr w1, [x0]`.
        assert!(![0x8802_7c01, 0x88df_fc01, 0xb940_0001].into_iter().any(starts));
    }
}
