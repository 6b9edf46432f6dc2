//! What this crate must know of a CPU.

use jitscope_debug_object::FrameRegisters;

use super::instruction::Instruction;

/// Enough for the general registers and the program counter of every CPU.
pub(crate) const REGISTERS: usize = 33;

/// In a list of registers, one that unwinding has no use for.
pub(crate) const OTHER: usize = usize::MAX;

/// Registers go by their DWARF numbers.
pub(crate) struct Cpu {
    pub(crate) registers: FrameRegisters,
    /// It points at the caller's frame pointer, which the return address follows.
    pub(crate) frame_pointer: usize,
    /// How many bytes a call pushes.
    pub(crate) call_pushes: i64,
    /// The bits of a return address that are no signature.
    pub(crate) address_bits: u64,
    /// How to read call frame instructions.
    pub(crate) dialect: gimli::Vendor,
    /// The code that a signal handler returns to, if it may have no unwind rules, and how far above
    /// the stack pointer the `ucontext_t` then is.
    pub(crate) signal_return: Option<([u8; 8], u64)>,
    /// Where the registers start in a `ucontext_t`, and their order there.
    pub(crate) context: (u64, &'static [usize]),
    /// The order of the registers in a core's `NT_PRSTATUS` note, which ptrace has too.
    pub(crate) status_order: &'static [usize],
    /// The registers to ask perf for, and the order in which its samples then have them.
    pub(crate) sampled: (u64, &'static [usize]),
    /// What the address of every instruction is a multiple of.
    pub(crate) code_alignment: usize,
    /// The instruction that debuggers insert.
    pub(crate) breakpoint: &'static [u8],
    /// The instruction that some code starts with, if any.
    pub(crate) decode: fn(&[u8]) -> Option<Instruction>,
}
