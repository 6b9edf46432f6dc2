//! AArch64.

/// As much of an instruction as a debugger overwrites. It is aligned to its size.
pub(crate) type Instruction = [u8; 4];

/// `brk`, with whatever number: debuggers differ by system.
pub(crate) fn is_breakpoint(code: &Instruction) -> bool {
    u32::from_le_bytes(*code) & !(0xffff << 5) == 0xd420_0000
}

// It is called through a pointer, so it starts with `bti c`, spelt for assemblers that lack it.
crate::symbols::define!("hint #34\n mov xzr, #0x4a49\n ret");

/// A function that does nothing: `bti c; ret`.
#[cfg(target_os = "linux")]
pub(crate) const EMPTY_FUNCTION: &[u8] = &[0x5f, 0x24, 0x03, 0xd5, 0xc0, 0x03, 0x5f, 0xd6];

/// What the loader adds to a symbol's address, for a dynamic relocation that stores one.
#[cfg(target_os = "linux")]
pub(crate) fn addend_to_symbol(kind: object::elf::RelocationType, addend: u64) -> Option<u64> {
    use object::elf::{R_AARCH64_ABS64, R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT};
    matches!(kind, R_AARCH64_JUMP_SLOT | R_AARCH64_GLOB_DAT | R_AARCH64_ABS64).then_some(addend)
}
