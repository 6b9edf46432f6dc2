//! AArch64.

/// As much of an instruction as a debugger overwrites. It is aligned to its size.
pub(crate) type Instruction = [u8; 4];

/// `brk`, with whatever number: debuggers differ by system.
pub(crate) fn is_breakpoint(code: &Instruction) -> bool {
    u32::from_le_bytes(*code) & !(0xffff << 5) == 0xd420_0000
}

// It is called through a pointer, so it starts with `bti c`, spelt for assemblers that lack it.
crate::symbols::define!("hint #34\n mov xzr, #0x4a49\n ret");
