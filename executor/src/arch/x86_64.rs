//! What the executor knows about x86-64: the way into linked code and the way back out.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use jitscope_rpc_schema::TlsAccess;
use object::elf;

pub(crate) const MACHINE: elf::Machine = elf::EM_X86_64;

/// How far a 32-bit displacement reaches, less a margin for addends.
pub(crate) const REACH: u64 = (1 << 31) - (1 << 24);

/// How many integer arguments go in registers.
pub(crate) const ARGUMENTS: usize = 6;

/// The dynamic relocations that fill the two words of a thread-local variable's GOT entry.
pub(crate) fn tls_relocations(access: TlsAccess) -> &'static [elf::RelocationType] {
    match access {
        TlsAccess::Dynamic => &[elf::R_X86_64_DTPMOD64, elf::R_X86_64_DTPOFF64],
        TlsAccess::Static => &[elf::R_X86_64_TPOFF64],
        TlsAccess::Descriptor => &[elf::R_X86_64_TLSDESC],
    }
}

/// Whether a dynamic relocation stores a symbol's address.
pub(crate) fn holds_address(kind: elf::RelocationType) -> bool {
    matches!(kind, elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT | elf::R_X86_64_64)
}

/// How far a TLS descriptor's variable is from the process's first thread-local block, if glibc
/// gave it a fixed place.
pub(crate) fn fixed_tls_offset([_, argument]: [u64; 2]) -> Option<i64> {
    // An offset from the thread pointer is negative, and the alternative is a pointer to the heap.
    let from_thread_pointer = Some(argument as i64).filter(|offset| *offset < 0)?;
    let thread_pointer: i64;
    // SAFETY: the ABI keeps the thread pointer at `fs:0`, and module 1 exists because libc has
    // thread-local variables.
    let first_block = unsafe {
        asm!("mov {}, fs:0", out(reg) thread_pointer, options(nostack, readonly, preserves_flags));
        __tls_get_addr(&[1, 0])
    };
    Some(thread_pointer + from_thread_pointer - first_block)
}

/// What [`enter`] returns, in `rax` and `rdx`.
#[repr(C)]
pub(crate) struct Returned {
    pub(crate) value: u64,
    /// Not zero if the function called `pthread_exit` instead of returning.
    pub(crate) thread_exited: u64,
}

/// Calls `function` from a frame that debuggers walk through, and exceptions do not.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter(function: u64, arguments: &[u64; ARGUMENTS]) -> Returned {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        // The unwinder hands this address to the personality routine, as the landing pad.
        ".cfi_lsda 0x1b, .Ljitscope_thread_exited",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        "mov r11, rdi",
        "mov r10, rsi",
        "mov rdi, [r10]",
        "mov rsi, [r10 + 8]",
        "mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]",
        "mov r9, [r10 + 40]",
        // No vector arguments, should the function be variadic.
        "xor eax, eax",
        "call r11",
        "xor edx, edx",
        "jmp 2f",
        ".Ljitscope_thread_exited:",
        "mov edx, 1",
        "2:",
        "pop rbp",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
    )
}

unsafe extern "C" {
    fn __tls_get_addr(index: &[u64; 2]) -> i64;
    fn _Unwind_GetLanguageSpecificData(context: *mut c_void) -> usize;
    fn _Unwind_SetIP(context: *mut c_void, address: usize);
}

/// Ends all unwinding at [`enter`]. An exception finds no handler, so its runtime terminates as it
/// would natively; `pthread_exit` lands on the pad.
unsafe extern "C" fn personality(
    _version: c_int,
    actions: c_int,
    _class: u64,
    _exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    const FORCE_UNWIND: c_int = 8;
    const FATAL_PHASE1_ERROR: c_int = 3;
    const INSTALL_CONTEXT: c_int = 7;
    if actions & FORCE_UNWIND == 0 {
        return FATAL_PHASE1_ERROR;
    }
    // SAFETY: the context is the unwinder's for `enter`, whose LSDA is its landing pad.
    unsafe { _Unwind_SetIP(context, _Unwind_GetLanguageSpecificData(context)) };
    INSTALL_CONTEXT
}

/// The room that `xsave` needs, or zero where there is only `fxsave`.
static XSAVE_SIZE: AtomicU64 = AtomicU64::new(0);

/// x87, SSE, AVX and AVX-512: the state that can hold arguments.
const XSAVE_COMPONENTS: u32 = 0b1110_0111;

/// What [`reenter`] calls.
static RESOLVE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Where lazy stubs jump, with the address of their slot in `r11`. It passes that to `resolve`,
/// which is the same for the whole process, and goes on at the address that it gets back.
pub(crate) fn lazy_entry(resolve: extern "C" fn(u64) -> u64) -> *const () {
    RESOLVE.store(resolve as *mut (), Ordering::Relaxed);
    if is_x86_feature_detected!("xsave") {
        let size = std::arch::x86_64::__cpuid_count(0xd, 0).ebx;
        XSAVE_SIZE.store(size.into(), Ordering::Relaxed);
    }
    reenter as *const ()
}

/// Saves every register that can carry an argument, has the function linked, and jumps to it.
#[unsafe(naked)]
unsafe extern "C" fn reenter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        // rax counts vector arguments, and r10 is the static chain.
        ".irp register, rax, rdi, rsi, rdx, rcx, r8, r9, r10",
        "push \\register",
        ".endr",
        "mov rdi, r11",
        "mov rcx, [rip + {xsave_size}]",
        "sub rsp, rcx",
        "sub rsp, 512",
        "and rsp, -64",
        "jrcxz 2f",
        // xrstor faults on a header with stray bits, and xsave writes only part of it.
        "xor edx, edx",
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov [rsp + \\offset], rdx",
        ".endr",
        "mov eax, {components}",
        "xsave64 [rsp]",
        "call [rip + {resolve}]",
        "mov r11, rax",
        "xor edx, edx",
        "mov eax, {components}",
        "xrstor64 [rsp]",
        "jmp 3f",
        "2:",
        "fxsave64 [rsp]",
        "call [rip + {resolve}]",
        "mov r11, rax",
        "fxrstor64 [rsp]",
        "3:",
        "lea rsp, [rbp - 64]",
        ".irp register, r10, r9, r8, rcx, rdx, rsi, rdi, rax, rbp",
        "pop \\register",
        ".endr",
        ".cfi_def_cfa rsp, 8",
        "jmp r11",
        ".cfi_endproc",
        xsave_size = sym XSAVE_SIZE,
        components = const XSAVE_COMPONENTS,
        resolve = sym RESOLVE,
    )
}
