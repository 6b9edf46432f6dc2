//! AArch64.

mod decode;

use jitscope_debug_object::{FrameRegisters, Machine};

use super::cpu::Cpu;

/// x0 to x30, sp, pc
const IN_ORDER: &[usize] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, 32,
];

pub(super) const CPU: Cpu = Cpu {
    registers: FrameRegisters::of(Machine::Aarch64).expect("debug-object knows this CPU"),
    frame_pointer: 29,
    call_pushes: 0,
    // Linux maps nothing higher unless it is asked to.
    address_bits: (1 << 48) - 1,
    dialect: gimli::Vendor::AArch64,
    // `mov x8, #139; svc #0`, below a `siginfo_t`.
    signal_return: Some((*b"\x68\x11\x80\xd2\x01\x00\x00\xd4", 128)),
    context: (184, IN_ORDER),
    status_order: IN_ORDER,
    sampled: ((1 << IN_ORDER.len()) - 1, IN_ORDER),
    code_alignment: 4,
    breakpoint: b"\x00\x00\x20\xd4",
    decode: decode::decode,
};
