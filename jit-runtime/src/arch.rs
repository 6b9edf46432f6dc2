//! Everything in this crate that is specific to x86-64.

use crate::shared_lock;

/// The smallest page. A gap shorter than this cannot hold a mapping of someone else's.
pub(crate) const PAGE_SIZE: u64 = 4096;

/// `int3`, which a debugger writes over the first byte of an instruction.
pub(crate) const BREAKPOINT: u8 = 0xcc;

pub(crate) const ELF_MACHINE: u16 = object::elf::EM_X86_64.0;

// The two symbols that debuggers look for. They are assembly for three reasons: no optimiser can
// drop the empty function or its calls; they can be weak, so a program that has its own still
// links; and they stay in one object file, so the linker takes both or neither. The function is
// not a bare `ret`, which a linker that folds identical code would share with other functions.
std::arch::global_asm!(
    ".ifndef __jit_debug_register_code",
    ".pushsection .text.__jit_debug_register_code, \"ax\", @progbits",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code:",
    ".cfi_startproc",
    "nop dword ptr [rax + 0x4a495453]",
    "ret",
    ".cfi_endproc",
    ".size __jit_debug_register_code, . - __jit_debug_register_code",
    ".popsection",
    ".pushsection .data.__jit_debug_descriptor, \"aw\", @progbits",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".weak __jitscope_descriptor",
    ".hidden __jitscope_descriptor",
    ".balign {size}",
    "__jit_debug_descriptor:",
    "__jitscope_descriptor:",
    ".long 1, 0",
    ".quad 0, 0",
    ".quad {mark}, 0",
    ".balign {size}, 0",
    ".size __jit_debug_descriptor, . - __jit_debug_descriptor",
    ".popsection",
    ".endif",
    size = const size_of::<shared_lock::Extended>(),
    mark = const shared_lock::MARK,
);
