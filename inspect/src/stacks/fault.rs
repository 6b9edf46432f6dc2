//! Why a thread crashed.

use std::ffi::c_int;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, PAGE_SIZE};

use super::registers::Registers;

/// The signals that count as crashes, unless the program deals with them.
pub const CRASHES: [c_int; 7] = [
    libc::SIGABRT,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGSYS,
    libc::SIGTRAP,
];

/// A fault this near the stack pointer is in the frame that was being made.
const FRAME_REACH: u64 = 16 * PAGE_SIZE;

/// A signal, and where a thread was when it took it.
#[derive(Clone, Copy)]
pub struct Fault {
    /// The start of a `siginfo_t`.
    pub info: [u64; 3],
    pub registers: Registers,
}

impl Fault {
    pub(super) fn signal(&self) -> c_int {
        self.info[0] as c_int
    }

    pub(super) fn has_no_stack(&self, memory: &dyn Memory) -> bool {
        self.registers.sp().is_none_or(|sp| memory.words::<1>(sp).is_err())
    }

    /// Such as "SIGSEGV at address 0x8 (nothing is mapped there)".
    pub(super) fn describe(&self, has_no_stack: bool) -> String {
    // The codes that the kernel gives a fault; see sigaction(2).
    const UNMAPPED: i32 = 1;
    const FORBIDDEN: i32 = 2;
    const INTEGER_DIVISION: i32 = 1;

    let (signal, code, address) = (self.signal(), self.info[1] as i32, Address(self.info[2]));
    let (stack, running) = (self.registers.sp().unwrap_or_default(), self.registers.pc());
    let overflowed = address.0.abs_diff(stack.0) < FRAME_REACH && code == UNMAPPED
        || address.0.abs_diff(stack.0) < PAGE_SIZE
        || has_no_stack;
    let (name, cause) = match (signal, code) {
        (libc::SIGSEGV, FORBIDDEN) if running == Some(address) => {
            ("SIGSEGV", "the memory is not executable")
        }
        (libc::SIGSEGV, UNMAPPED | FORBIDDEN) if overflowed => ("SIGSEGV", "stack overflow"),
        (libc::SIGSEGV, UNMAPPED) => ("SIGSEGV", "nothing is mapped there"),
        (libc::SIGSEGV, FORBIDDEN) => ("SIGSEGV", "the memory's protection forbids it"),
        (libc::SIGSEGV, _) => ("SIGSEGV", "segmentation fault"),
        (libc::SIGBUS, _) => ("SIGBUS", "bus error"),
        (libc::SIGILL, _) => ("SIGILL", "illegal instruction"),
        (libc::SIGFPE, INTEGER_DIVISION) => ("SIGFPE", "integer division by zero, or overflow"),
        (libc::SIGFPE, _) => ("SIGFPE", "arithmetic exception"),
        (libc::SIGABRT, _) => ("SIGABRT", "aborted"),
        (libc::SIGTRAP, _) => ("SIGTRAP", "breakpoint trap"),
        (libc::SIGSYS, _) => ("SIGSYS", "bad system call"),
        _ => return format!("signal {signal}"),
    };
    // A signal that was sent has no address, and the processor gives none for a wild pointer.
    let has_address = code > 0 && code != libc::SI_KERNEL;
    let place = if has_address { format!(" at address {address}") } else { String::new() };
    format!("{name}{place} ({cause})")
}
}
