//! AArch64.

use gimli::constants as dw;
use jitscope_debug_object::described::Unwind;
use jitscope_debug_object::{FrameRegisters, Machine};

use super::cpu::Cpu;

const FP: u8 = 29;
const LR: u8 = 30;

pub(super) const CPU: Cpu = Cpu {
    registers: FrameRegisters::of(Machine::Aarch64).expect("debug-object knows this CPU"),
    frame_pointer: FP as usize,
    call_pushes: 0,
    // Linux maps nothing higher unless it is asked to.
    address_bits: (1 << 48) - 1,
    dialect: gimli::Vendor::AArch64,
    // `mov x8, #139; svc #0`, below a `siginfo_t`.
    signal_return: Some((*b"\x68\x11\x80\xd2\x01\x00\x00\xd4", 128)),
    // x0 to x30, sp, pc
    context: (
        184,
        &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
            24, 25, 26, 27, 28, 29, 30, 31, 32,
        ],
    ),
    guess_unwind,
};

/// Prologues vary, but all leave `x29` pointing at the saved `x29` and `x30`.
#[rustfmt::skip]
fn guess_unwind(_: &[u8]) -> Unwind {
    Unwind::Instructions(vec![
        dw::DW_CFA_advance_loc.0 | 1,
        dw::DW_CFA_def_cfa.0, FP, 16,
        dw::DW_CFA_offset.0 | FP, 2,
        dw::DW_CFA_offset.0 | LR, 1,
    ])
}
