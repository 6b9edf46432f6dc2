//! x86-64.

mod decode;
mod encoding;

use jitscope_debug_object::{FrameRegisters, Machine};

use super::cpu::Cpu;

pub(super) const CPU: Cpu = Cpu {
    registers: FrameRegisters::of(Machine::X86_64).expect("debug-object knows this CPU"),
    frame_pointer: 6,
    call_pushes: 8,
    address_bits: u64::MAX,
    dialect: gimli::Vendor::Default,
    signal_return: None,
    // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip
    context: (40, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
    code_alignment: 1,
    breakpoint: b"\xcc",
    decode: decode::decode,
};
