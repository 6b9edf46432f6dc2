//! What the executor knows about AArch64: the way into linked code and the way back out.
//!
//! Whatever linked code reaches through a register starts with `bti c`, in case the executor's own
//! pages are guarded.

use std::arch::{asm, naked_asm};
use std::ffi::c_ulong;
use std::mem::offset_of;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use jitscope_rpc_schema::{ExecutorAddr, TlsAccess};
use object::elf;
use once_cell::sync::Lazy;
use rustix::thread::{MembarrierCommand, membarrier};

use super::call::{_setjmp, CallFrame, Exit, Stop, personality};
use super::first_block::first_tls_block;

/// How far the 32-bit displacements of data reach, less a margin for addends. `adrp` goes further.
pub(crate) const REACH: u64 = (1 << 31) - (1 << 24);

/// The dynamic relocations that fill the two words of a thread-local variable's GOT entry.
pub(crate) fn tls_relocations(access: TlsAccess) -> &'static [elf::RelocationType] {
    match access {
        TlsAccess::Dynamic => &[elf::R_AARCH64_TLS_DTPMOD, elf::R_AARCH64_TLS_DTPREL],
        TlsAccess::Static => &[elf::R_AARCH64_TLS_TPREL],
        TlsAccess::Descriptor => &[elf::R_AARCH64_TLSDESC],
    }
}

/// How far a TLS descriptor's variable is from the process's first thread-local block, if glibc
/// gave it a fixed place.
pub(crate) fn fixed_tls_offset(descriptor: [u64; 2]) -> Option<i64> {
    // The argument is an offset from the thread pointer, or a pointer to the heap. Only the
    // function can tell a low pointer from an offset, but asking it would allocate a block.
    let [function, argument] = descriptor;
    let argument = i64::from(u32::try_from(argument).ok()?);
    let (offset, thread_pointer): (i64, i64);
    // SAFETY: the loader filled in the descriptor, and this is how compilers call one.
    unsafe {
        asm!(
            "blr {function}",
            "mrs x1, tpidr_el0",
            function = in(reg) function,
            inlateout("x0") &raw const descriptor => offset,
            lateout("x1") thread_pointer,
            clobber_abi("C"),
        );
    }
    (offset == argument).then(|| thread_pointer + offset - first_tls_block())
}

/// What an IFUNC's resolver is called with: `AT_HWCAP`, with a bit that promises the second
/// argument, and glibc's `__ifunc_arg_t`.
pub(crate) fn ifunc_arguments() -> Vec<u64> {
    const HAS_SECOND_ARGUMENT: u64 = 1 << 62;
    const AT_HWCAP3: c_ulong = 29;
    const AT_HWCAP4: c_ulong = 30;
    static FEATURES: Lazy<[u64; 5]> = Lazy::new(|| {
        let [a, b, c, d] = [libc::AT_HWCAP, libc::AT_HWCAP2, AT_HWCAP3, AT_HWCAP4].map(auxiliary);
        [size_of::<[u64; 5]>() as u64, a, b, c, d]
    });
    vec![FEATURES[1] | HAS_SECOND_ARGUMENT, FEATURES.as_ptr().expose_provenance() as u64]
}

fn auxiliary(key: c_ulong) -> u64 {
    // SAFETY: any key may be asked for, and an unknown one gives zero.
    unsafe { libc::getauxval(key) }
}

/// A whole function that returns `value`: `mov w0, value; ret`.
pub(crate) fn returning(value: u8) -> [u8; 8] {
    (0xd65f_03c0_5280_0000 | u64::from(value) << 5).to_le_bytes()
}

/// Code that goes on to `function` with one more argument, and then the two as constants:
/// `bti c; ldr x5, value; ldr x16, function; br x16`.
pub(crate) fn with_sixth_argument(function: u64, value: u64) -> Vec<u8> {
    let code = [0xd503_245f_u32, 0x5800_0065, 0x5800_0090, 0xd61f_0200].map(u32::to_le_bytes);
    [code.as_flattened(), &value.to_le_bytes(), &function.to_le_bytes()].concat()
}

/// `svc #0`.
pub(crate) const SYSTEM_CALL: [u8; 4] = 0xd400_0001_u32.to_le_bytes();

pub(crate) const STACK_POINTER: gimli::Register = gimli::AArch64::SP;
pub(crate) const FRAME_POINTER: gimli::Register = gimli::AArch64::X29;

pub(crate) fn stopped_at(context: &mut libc::ucontext_t) -> Stop {
    let libc::mcontext_t { pc, sp, ref mut regs, .. } = context.uc_mcontext;
    let (frame_pointer, result) = (regs[29], regs[0] as i64);
    Stop { pc, stack_pointer: sp, frame_pointer, link_register: Some(&raw mut regs[30]), result }
}

/// An address to return to, which leads to `function`.
pub(crate) fn as_return_address(function: extern "C" fn() -> !) -> u64 {
    function as *const () as u64
}

/// Makes new code safe for any thread to run.
///
/// Instruction fetch does not see stores until the caches are cleaned, which reaches every core.
/// Each core must then also drop what it has already fetched, and only the kernel can make it.
pub(crate) fn publish_code(code: Range<u64>) {
    unsafe extern "C" {
        fn __clear_cache(start: u64, end: u64);
    }
    // SAFETY: this changes no memory, and a link's code is readable.
    unsafe { __clear_cache(code.start, code.end) };
    // Registering again costs nothing.
    let interrupted = membarrier(MembarrierCommand::RegisterPrivateExpeditedSyncCore)
        .and_then(|()| membarrier(MembarrierCommand::PrivateExpeditedSyncCore));
    if let Err(error) = interrupted {
        tracing::warn!(%error, "without membarrier, running threads may fetch stale instructions");
    }
}

/// Has every thread see what has been written so far, before it can see a slot that is stored next.
///
/// A stub's load of its slot orders nothing, and a jump to the result orders no later read.
pub(crate) fn publish_data() {
    // An empty range of code still interrupts every core, which is a full barrier there.
    publish_code(0..0);
}

/// How many integer arguments go in registers.
pub(crate) const ARGUMENT_REGISTERS: usize = 8;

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
        "bti c",
        "stp x29, x30, [sp, #-48]!",
        ".cfi_def_cfa_offset 48",
        ".cfi_offset x29, -48",
        ".cfi_offset x30, -40",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "stp x1, x0, [x29, #16]",
        "stp x2, x3, [x29, #32]",
        "ldr x0, [x1, #{jump_buffer}]",
        "cbz x0, 5f",
        "bl {setjmp}",
        "bti j",
        "cbz w0, 5f",
        "mov w0, #{abandoned}",
        "b 4f",
        "5:",
        "ldp x9, x16, [x29, #16]",
        "ldp x2, x3, [x29, #32]",
        "add x2, x2, x3, lsl #3",
        "cbz x3, 3f",
        "2:",
        "ldp x10, x11, [x2, #-16]!",
        "stp x10, x11, [sp, #-16]!",
        "subs x3, x3, #2",
        "b.ne 2b",
        "3:",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7",
        "ldr x\\index, [x9, #8 * \\index]",
        "ldr d\\index, [x9, #{floats} + 8 * \\index]",
        ".endr",
        "blr x16",
        "ldr x9, [x29, #16]",
        "str x0, [x9]",
        "str d0, [x9, #{floats}]",
        "mov w0, #{returned}",
        "b 4f",
        ".Ljitscope_thread_exited:",
        "bti j",
        "mov w0, #{thread_exited}",
        "4:",
        "mov sp, x29",
        "ldp x29, x30, [sp], #48",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        personality = sym personality,
        setjmp = sym _setjmp,
        jump_buffer = const offset_of!(CallFrame, jump_buffer),
        returned = const Exit::Returned as u8,
        thread_exited = const Exit::ThreadExited as u8,
        abandoned = const Exit::Abandoned as u8,
        floats = const offset_of!(CallFrame, floats),
    )
}

/// Which kinds of scalable register the CPU has, at these bits.
static SCALABLE: AtomicU64 = AtomicU64::new(0);
const SVE: u64 = 0;
const SME: u64 = 1;

/// What [`reenter`] calls.
static RESOLVE: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// What lazy stubs call, with the address of their slot in `x16`. It passes that to `resolve`,
/// which is the same for the whole process, and returns the result in `x16`.
pub(crate) fn lazy_resolver(resolve: extern "C" fn(u64) -> u64) -> *const () {
    const HWCAP2_SME: u64 = 1 << 23;
    RESOLVE.store(resolve as *mut (), Ordering::Relaxed);
    let has_sve = auxiliary(libc::AT_HWCAP) & libc::HWCAP_SVE != 0;
    let has_sme = auxiliary(libc::AT_HWCAP2) & HWCAP2_SME != 0;
    SCALABLE.store(u64::from(has_sve) << SVE | u64::from(has_sme) << SME, Ordering::Relaxed);
    reenter as *const ()
}

/// Saves every register but `x16` and `x17` while the function is linked. That is more than can
/// carry arguments, because the callers of a function with a variant calling convention expect it
/// to keep more, and so such functions need no case of their own.
#[unsafe(naked)]
unsafe extern "C" fn reenter() {
    naked_asm!(
        ".cfi_startproc",
        ".arch_extension sve",
        ".arch_extension sme",
        ".macro jitscope_integers operation",
        ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18",
        "\\operation x\\index, [x29, #32 + 8 * \\index]",
        ".endr",
        ".endm",
        ".macro jitscope_vectors operation, kind",
        ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        ".ifc \\kind, q",
        "\\operation q\\index, [sp, #16 * \\index]",
        ".else",
        "\\operation z\\index, [sp, #\\index, mul vl]",
        ".endif",
        ".endr",
        ".endm",
        ".macro jitscope_predicates operation",
        ".irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "\\operation p\\index, [x29, #\\index - 16, mul vl]",
        ".endr",
        ".endm",
        "bti c",
        "stp x29, x30, [sp, #-192]!",
        ".cfi_def_cfa_offset 192",
        ".cfi_offset x29, -192",
        ".cfi_offset x30, -184",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "jitscope_integers str",
        "mov x0, x16",
        "adrp x1, {resolve}",
        "ldr x1, [x1, :lo12:{resolve}]",
        "adrp x2, {scalable}",
        "ldr x2, [x2, :lo12:{scalable}]",
        // The lowest bit of x3 says whether the caller is in streaming mode.
        "mov x3, #0",
        "tbz x2, #{sme}, 2f",
        "mrs x3, svcr",
        "2:",
        "mrs x4, fpsr",
        "stp x3, x4, [x29, #16]",
        "tbnz x3, #0, 3f",
        "tbnz x2, #{sve}, 3f",
        "sub sp, sp, #512",
        "jitscope_vectors str, q",
        "blr x1",
        "jitscope_vectors ldr, q",
        "b 6f",
        "3:",
        "addvl sp, sp, #-2",
        "jitscope_predicates str",
        "addvl sp, sp, #-32",
        "jitscope_vectors str, z",
        // Ordinary code cannot run in that mode.
        "tbz x3, #0, 4f",
        "smstop sm",
        "4:",
        "blr x1",
        "ldr x3, [x29, #16]",
        "tbz x3, #0, 5f",
        "smstart sm",
        "5:",
        "jitscope_vectors ldr, z",
        "jitscope_predicates ldr",
        "6:",
        "mov x16, x0",
        "ldr x4, [x29, #24]",
        "msr fpsr, x4",
        "jitscope_integers ldr",
        "mov sp, x29",
        "ldp x29, x30, [sp], #192",
        ".cfi_def_cfa sp, 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".purgem jitscope_integers",
        ".purgem jitscope_vectors",
        ".purgem jitscope_predicates",
        ".arch_extension nosme",
        ".arch_extension nosve",
        ".cfi_endproc",
        resolve = sym RESOLVE,
        scalable = sym SCALABLE,
        sve = const SVE,
        sme = const SME,
    )
}

/// Code that jumps to `target` from anywhere: `ldr x17, .+8`, `br x17`, and the address.
pub(crate) fn far_jump(target: u64) -> [u8; 16] {
    (0xd61f_0220_5800_0051 | u128::from(target) << 64).to_le_bytes()
}

/// glibc's TLS descriptors keep every register that the ABI asks for.
pub(crate) fn guard_descriptor(_original: ExecutorAddr, words: [u64; 2]) -> [u64; 2] {
    words
}
