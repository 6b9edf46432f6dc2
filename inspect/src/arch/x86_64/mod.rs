//! x86-64.

mod decode;
mod encoding;

use jitscope_debug_object::{FrameRegisters, Machine};

use super::cpu::{Cpu, OTHER};

pub(super) const CPU: Cpu = Cpu {
    registers: FrameRegisters::of(Machine::X86_64).expect("debug-object knows this CPU"),
    frame_pointer: 6,
    call_pushes: 8,
    address_bits: u64::MAX,
    dialect: gimli::Vendor::Default,
    signal_return: None,
    // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip
    context: (40, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
    // r15 to r12, rbp, rbx, r11 to r8, rax, rcx, rdx, rsi, rdi, orig_rax, rip, cs, eflags, rsp
    status_order: &[15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, OTHER, 16, OTHER, OTHER, 7],
    // rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, r8 to r15
    sampled: (0xff_01ff, &[0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15]),
    code_alignment: 1,
    breakpoint: b"\xcc",
    decode: decode::decode,
};
