//! What the executor knows about x86-64: the way into linked code and the way back out.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use jitscope_rpc_schema::{ExecutorAddr, TlsAccess};
use object::elf;

use super::call::{_setjmp, CallFrame, Exit, Stop, personality};
use super::first_block::first_tls_block;

/// How far a 32-bit displacement reaches, less a margin for addends.
pub(crate) const REACH: u64 = (1 << 31) - (1 << 24);

/// The dynamic relocations that fill the two words of a thread-local variable's GOT entry.
pub(crate) fn tls_relocations(access: TlsAccess) -> &'static [elf::RelocationType] {
    match access {
        TlsAccess::Dynamic => &[elf::R_X86_64_DTPMOD64, elf::R_X86_64_DTPOFF64],
        TlsAccess::Static => &[elf::R_X86_64_TPOFF64],
        TlsAccess::Descriptor => &[elf::R_X86_64_TLSDESC],
    }
}

/// How far a TLS descriptor's variable is from the process's first thread-local block, if glibc
/// gave it a fixed place.
pub(crate) fn fixed_tls_offset([_, argument]: [u64; 2]) -> Option<i64> {
    // An offset from the thread pointer is negative, and the alternative is a pointer to the heap.
    let from_thread_pointer = Some(argument as i64).filter(|offset| *offset < 0)?;
    let thread_pointer: i64;
    // SAFETY: the ABI keeps the thread pointer at `fs:0`.
    unsafe {
        asm!("mov {}, fs:0", out(reg) thread_pointer, options(nostack, readonly, preserves_flags));
    }
    Some(thread_pointer + from_thread_pointer - first_tls_block())
}

/// What an IFUNC's resolver is called with.
pub(crate) fn ifunc_arguments() -> Vec<u64> {
    Vec::new()
}

/// A whole function that returns `value`: `mov al, value; ret`.
pub(crate) fn returning(value: u8) -> [u8; 3] {
    [0xb0, value, 0xc3]
}

/// Code that goes on to `function` with one more argument: `mov r9, value; mov rax, function; jmp rax`.
pub(crate) fn with_sixth_argument(function: u64, value: u64) -> Vec<u8> {
    let [function, value] = [function, value].map(u64::to_le_bytes);
    [&[0x49, 0xb9][..], &value, &[0x48, 0xb8], &function, &[0xff, 0xe0]].concat()
}

/// `syscall`.
pub(crate) const SYSTEM_CALL: [u8; 2] = [0x0f, 0x05];

pub(crate) const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
pub(crate) const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;

pub(crate) fn stopped_at(context: &mut libc::ucontext_t) -> Stop {
    let registers = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP, libc::REG_RAX];
    let [pc, stack_pointer, frame_pointer, result] =
        registers.map(|index| context.uc_mcontext.gregs[index as usize] as u64);
    Stop { pc, stack_pointer, frame_pointer, link_register: None, result: result as i64 }
}

/// An address to return to, which leads to `function`. A process can have only one.
pub(crate) fn as_return_address(function: extern "C" fn() -> !) -> u64 {
    static FUNCTION: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());
    /// A return leaves the stack as it is before a call, and not after one.
    #[unsafe(naked)]
    extern "C" fn landing() {
        naked_asm!("call [rip + {}]", "ud2", sym FUNCTION)
    }
    FUNCTION.store(function as *mut (), Ordering::Relaxed);
    landing as *const () as u64
}

/// Nothing to do: instruction fetch sees every store, and no thread has the address yet.
pub(crate) fn publish_code(_: Range<u64>) {}

/// Nothing to do: a thread that sees one store sees all that came before it.
pub(crate) fn publish_data() {}

/// How many integer arguments go in registers.
pub(crate) const ARGUMENT_REGISTERS: usize = 6;

/// Calls `function` from a frame that debuggers walk through, and exceptions do not.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn enter(
    function: u64,
    frame: &mut CallFrame,
    spilled: *const u64,
    count: usize,
) -> Exit {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_personality 0x1b, {personality}",
        // The unwinder hands this address to the personality routine, as the landing pad.
        ".cfi_lsda 0x1b, .Ljitscope_thread_exited",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rsi",
        "push rdi",
        "push rdx",
        "push rcx",
        "mov rdi, [rsi + {jump_buffer}]",
        "test rdi, rdi",
        "jz 5f",
        "call {setjmp}",
        "test eax, eax",
        "mov eax, {abandoned}",
        "jnz 4f",
        "5:",
        "mov r10, [rbp - 8]",
        "mov r11, [rbp - 16]",
        "mov rdx, [rbp - 24]",
        "mov rcx, [rbp - 32]",
        "jrcxz 3f",
        "2:",
        "push [rdx + 8 * rcx - 8]",
        "loop 2b",
        "3:",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\index, [r10 + {floats} + 8 * \\index]",
        ".endr",
        "mov rdi, [r10]",
        "mov rsi, [r10 + 8]",
        "mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]",
        "mov r9, [r10 + 40]",
        "mov rax, [r10 + {float_count}]",
        "call r11",
        "mov r10, [rbp - 8]",
        "mov [r10], rax",
        "movq [r10 + {floats}], xmm0",
        "mov eax, {returned}",
        "jmp 4f",
        ".Ljitscope_thread_exited:",
        "mov eax, {thread_exited}",
        "4:",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
        setjmp = sym _setjmp,
        jump_buffer = const offset_of!(CallFrame, jump_buffer),
        returned = const Exit::Returned as u8,
        thread_exited = const Exit::ThreadExited as u8,
        abandoned = const Exit::Abandoned as u8,
        floats = const offset_of!(CallFrame, floats),
        float_count = const offset_of!(CallFrame, float_count),
    )
}

/// The room that `xsave` needs, or zero where there is only `fxsave`.
static XSAVE_SIZE: AtomicU64 = AtomicU64::new(0);

/// x87, SSE, AVX and AVX-512: the state that can hold arguments.
const XSAVE_COMPONENTS: u32 = 0b1110_0111;

fn measure_vectors() {
    if is_x86_feature_detected!("xsave") {
        let size = std::arch::x86_64::__cpuid_count(0xd, 0).ebx;
        XSAVE_SIZE.store(size.into(), Ordering::Relaxed);
    }
}

/// Saves that state below the stack pointer, which it aligns. Loses `rax`, `rcx` and `rdx`.
macro_rules! save_vectors {
    () => {
        r"
        mov rcx, [rip + {xsave_size}]
        sub rsp, rcx
        sub rsp, 512
        and rsp, -64
        jrcxz 2f
        // xrstor faults on a header with stray bits, and xsave writes only part of it.
        xor edx, edx
        .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
        mov [rsp + \offset], rdx
        .endr
        mov eax, {components}
        xsave64 [rsp]
        jmp 3f
        2: fxsave64 [rsp]
        3:"
    };
}

/// Undoes `save_vectors`. Loses `rax`, `rcx` and `rdx`.
macro_rules! restore_vectors {
    () => {
        "
        mov rcx, [rip + {xsave_size}]
        jrcxz 2f
        xor edx, edx
        mov eax, {components}
        xrstor64 [rsp]
        jmp 3f
        2: fxrstor64 [rsp]
        3:"
    };
}

/// What [`reenter`] calls.
static RESOLVE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// What lazy stubs call, with the address of their slot in `r11`. It passes that to `resolve`,
/// which is the same for the whole process, and returns the result in `r11`.
pub(crate) fn lazy_resolver(resolve: extern "C" fn(u64) -> u64) -> *const () {
    RESOLVE.store(resolve as *mut (), Ordering::Relaxed);
    measure_vectors();
    reenter as *const ()
}

/// Saves every register that can carry an argument while the function is linked.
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
        save_vectors!(),
        "call [rip + {resolve}]",
        "mov r11, rax",
        restore_vectors!(),
        "lea rsp, [rbp - 64]",
        ".irp register, r10, r9, r8, rcx, rdx, rsi, rdi, rax, rbp",
        "pop \\register",
        ".endr",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        xsave_size = sym XSAVE_SIZE,
        components = const XSAVE_COMPONENTS,
        resolve = sym RESOLVE,
    )
}

/// Code that jumps to `target` from anywhere: `jmp *0(%rip)`, the address, and padding.
pub(crate) fn far_jump(target: u64) -> [u8; 16] {
    (0x25ff | u128::from(target) << 48 | 0xcccc << 112).to_le_bytes()
}

/// A TLS descriptor that keeps every register, in place of the loader's `words` at `original`.
/// Before 2.40, glibc's loses the vector registers when it allocates a thread's block.
pub(crate) fn guard_descriptor(original: ExecutorAddr, words: [u64; 2]) -> [u64; 2] {
    if (words[1] as i64).is_negative() {
        return words;
    }
    measure_vectors();
    [guarded_descriptor as *const () as u64, original.0]
}

#[unsafe(naked)]
unsafe extern "C" fn guarded_descriptor() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rcx",
        "push rdx",
        "mov rax, [rax + 8]",
        "push rax",
        // The argument is a module, an offset and a generation. If the thread's vector is that
        // recent and has a block for the module, nothing will be allocated.
        "mov rax, [rax + 8]",
        "mov rcx, fs:[8]",
        "mov rdx, [rax + 16]",
        "cmp rdx, [rcx]",
        "ja 4f",
        "mov rdx, [rax]",
        "shl rdx, 4",
        "cmp qword ptr [rcx + rdx], -1",
        "je 4f",
        "pop rax",
        "call [rax]",
        "jmp 5f",
        "4:",
        save_vectors!(),
        "mov rax, [rbp - 24]",
        "call [rax]",
        "mov [rbp - 24], rax",
        restore_vectors!(),
        "mov rax, [rbp - 24]",
        "5:",
        "mov rcx, [rbp - 8]",
        "mov rdx, [rbp - 16]",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        xsave_size = sym XSAVE_SIZE,
        components = const XSAVE_COMPONENTS,
    )
}
