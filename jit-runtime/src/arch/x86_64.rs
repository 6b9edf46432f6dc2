//! x86-64.

/// As much of an instruction as a debugger overwrites. It is aligned to its size.
pub(crate) type Instruction = [u8; 1];

/// `int3`.
pub(crate) fn is_breakpoint(code: &Instruction) -> bool {
    *code == [0xcc]
}

crate::symbols::define!("nop dword ptr [rax + 0x4a495453]\n ret");

/// A function that does nothing: `nop; ret`.
#[cfg(target_os = "linux")]
pub(crate) const EMPTY_FUNCTION: &[u8] = &[0x90, 0xc3];

/// What the loader adds to a symbol's address, for a dynamic relocation that stores one. A linker
/// may keep a place in the PLT as the addend of a jump slot, as with `-z mark-plt`.
#[cfg(target_os = "linux")]
pub(crate) fn addend_to_symbol(kind: object::elf::RelocationType, addend: u64) -> Option<u64> {
    use object::elf::{R_X86_64_64, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
    match kind {
        R_X86_64_JUMP_SLOT | R_X86_64_GLOB_DAT => Some(0),
        R_X86_64_64 => Some(addend),
        _ => None,
    }
}
