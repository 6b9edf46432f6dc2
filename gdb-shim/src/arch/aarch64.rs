//! AArch64.

/// The words in `user_regs_struct`, and which of them is which.
pub(crate) const REGISTERS: usize = 34;
pub(crate) const PC: usize = 32;
pub(crate) const SP: usize = 31;
pub(crate) const CALL_NUMBER: usize = 8;
pub(crate) const LINK_REGISTER: Option<usize> = Some(30);

pub(crate) const BREAKPOINT: [u8; 4] = 0xd420_0000_u32.to_le_bytes();
/// How far the program counter is past a breakpoint that has trapped.
pub(crate) const PAST_BREAKPOINT: u64 = 0;
/// The `si_code` of that trap: `TRAP_BRKPT`.
pub(crate) const BREAKPOINT_CODE: i32 = 1;

/// A watchpoint traps before the write, so these need no care.
pub(crate) const DEBUG_REGISTERS: Option<usize> = None;

/// `write`, `writev` and `pwrite64`.
pub(crate) const SYS_WRITES: [u64; 3] = [64, 66, 68];
pub(crate) const SYS_TKILL: i64 = 130;
pub(crate) const SYS_TGKILL: i64 = 131;

/// `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`.
pub(crate) const GOT_RELOCATIONS: [u32; 2] = [1025, 1026];
