//! x86-64.

/// As much of an instruction as a debugger overwrites. It is aligned to its size.
pub(crate) type Instruction = [u8; 1];

/// `int3`.
pub(crate) fn is_breakpoint(code: &Instruction) -> bool {
    *code == [0xcc]
}

crate::symbols::define!("nop dword ptr [rax + 0x4a495453]\n ret");
