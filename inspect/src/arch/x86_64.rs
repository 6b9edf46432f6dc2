//! x86-64.

use gimli::constants as dw;
use jitscope_debug_object::described::Unwind;
use jitscope_debug_object::{FrameRegisters, Machine};

use super::cpu::Cpu;

const RBP: u8 = 6;

pub(super) const CPU: Cpu = Cpu {
    registers: FrameRegisters::of(Machine::X86_64).expect("debug-object knows this CPU"),
    frame_pointer: RBP as usize,
    call_pushes: 8,
    address_bits: u64::MAX,
    dialect: gimli::Vendor::Default,
    signal_return: None,
    // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip
    context: (40, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
    guess_unwind,
};

const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
/// `push rbp; mov rbp, rsp`, in its two encodings.
const PROLOGUES: [&[u8]; 2] = [b"\x55\x48\x89\xe5", b"\x55\x48\x8b\xec"];
/// `sub rsp, 8; call rcx; add rsp, 8; ret`: CPython's trampoline, which keeps no frame pointer.
const TRAMPOLINE: &[u8] = b"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3";

#[rustfmt::skip]
fn guess_unwind(code: &[u8]) -> Unwind {
    let landing_pad = if code.starts_with(ENDBR64) { ENDBR64.len() } else { 0 };
    if PROLOGUES.iter().any(|prologue| code.starts_with(prologue)) {
        Unwind::FramePointer
    } else if code[landing_pad..].starts_with(TRAMPOLINE) {
        Unwind::Instructions(vec![
            dw::DW_CFA_advance_loc.0 | (landing_pad as u8 + 4),
            dw::DW_CFA_def_cfa_offset.0, 16,
            dw::DW_CFA_advance_loc.0 | 6,
            dw::DW_CFA_def_cfa_offset.0, 8,
        ])
    } else {
        // V8 makes its frames after some checks, or in a helper, but always before it calls.
        Unwind::Instructions(vec![
            dw::DW_CFA_advance_loc.0 | 1,
            dw::DW_CFA_def_cfa.0, RBP, 16,
            dw::DW_CFA_offset.0 | RBP, 2,
        ])
    }
}
