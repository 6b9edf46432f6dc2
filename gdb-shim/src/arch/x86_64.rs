//! x86-64.

/// The words in `user_regs_struct`, and which of them is which.
pub(crate) const REGISTERS: usize = 27;
pub(crate) const PC: usize = 16;
pub(crate) const SP: usize = 19;
pub(crate) const CALL_NUMBER: usize = 15;
pub(crate) const LINK_REGISTER: Option<usize> = None;

pub(crate) const BREAKPOINT: [u8; 1] = [0xcc];
/// How far the program counter is past a breakpoint that has trapped.
pub(crate) const PAST_BREAKPOINT: u64 = 1;
/// The `si_code` of that trap: `SI_KERNEL`.
pub(crate) const BREAKPOINT_CODE: i32 = 0x80;

/// Where `PTRACE_PEEKUSER` finds the eight debug registers, whose watchpoints trap after a write.
pub(crate) const DEBUG_REGISTERS: Option<usize> = Some(848);

/// `write`, `pwrite64` and `writev`.
pub(crate) const SYS_WRITES: [u64; 3] = [1, 18, 20];
pub(crate) const SYS_TKILL: i64 = 200;
pub(crate) const SYS_TGKILL: i64 = 234;

/// `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub(crate) const GOT_RELOCATIONS: [u32; 2] = [6, 7];
