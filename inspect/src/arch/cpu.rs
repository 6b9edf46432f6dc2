//! What this crate must know of a CPU.

use jitscope_debug_object::FrameRegisters;
use jitscope_debug_object::described::Unwind;

/// Enough for the general registers and the program counter of every CPU.
pub(crate) const REGISTERS: usize = 33;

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
    /// Unwind rules for a function of which only the first bytes are known.
    pub(crate) guess_unwind: fn(&[u8]) -> Unwind,
}
