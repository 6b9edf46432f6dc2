//! x86-64.

use gimli::constants as dw;
use object::{elf, macho};

use super::cpu::{BodyRules, Cpu, Formula, FrameRegisters, Register, Steps, registers};
use crate::record::Cie;

registers! { "x86-64":
    RAX = 0, RDX = 1, RCX = 2, RBX = 3, RSI = 4, RDI = 5, RBP = 6, RSP = 7,
    R8 = 8, R9 = 9, R10 = 10, R11 = 11, R12 = 12, R13 = 13, R14 = 14, R15 = 15,
    XMM0 = 17, XMM1 = 18, XMM2 = 19, XMM3 = 20, XMM4 = 21, XMM5 = 22, XMM6 = 23, XMM7 = 24,
    XMM8 = 25, XMM9 = 26, XMM10 = 27, XMM11 = 28, XMM12 = 29, XMM13 = 30, XMM14 = 31, XMM15 = 32
}

const RBP: u8 = Register::RBP.0 as u8;
const RSP: u8 = Register::RSP.0 as u8;
const RIP: u8 = 16;
const RET: u8 = 0xc3;
const POP_RBP: u8 = 0x5d;
const LEAVE: u8 = 0xc9;

pub(super) const CPU: Cpu = Cpu {
    name: "x86-64",
    is_host: cfg!(target_arch = "x86_64"),
    e_machine: elf::EM_X86_64,
    macho_cpu: macho::CPU_TYPE_X86_64,
    page_size: 4096,
    frame_registers: Some(FrameRegisters {
        stack_pointer: 7,
        program_counter: 16,
        return_address: 16,
    }),
    entry_rules: ENTRY_RULES,
    frame_pointer_rules: FRAME_POINTER_RULES,
    frame_pointer_prologues: &[&[0x55, 0x48, 0x89, 0xe5], &[0x55, 0x48, 0x8b, 0xec]],
    landing_pads: &[&[0xf3, 0x0f, 0x1e, 0xfa]],
    // A push, or `sub rsp, N`.
    starts_frame: |code| {
        matches!(code, [0x50..=0x57, ..] | [0x41, 0x50..=0x57, ..] | [0x48, 0x81 | 0x83, 0xec, ..])
    },
    frame_pointer_exits: None,
    dialect: gimli::Vendor::Default,
    signing: None,
    relocations: |kind| match kind {
        elf::R_X86_64_64 => Some((Formula::Absolute, 8)),
        elf::R_X86_64_32 | elf::R_X86_64_32S => Some((Formula::Absolute, 4)),
        elf::R_X86_64_PC64 => Some((Formula::Relative, 8)),
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => Some((Formula::Relative, 4)),
        elf::R_X86_64_DTPOFF64 => Some((Formula::InSection, 8)),
        elf::R_X86_64_DTPOFF32 => Some((Formula::InSection, 4)),
        _ => None,
    },
    compact_unwind,
};

/// Code is counted in bytes and the stack in words (-8), and the call has pushed the return address.
const ENTRY_RULES: Cie<'static> = Cie {
    version: 1,
    is_signal_frame: false,
    factors: &[1, 0x78, RIP],
    instructions: &[dw::DW_CFA_def_cfa.0, RSP, 8, dw::DW_CFA_offset.0 | RIP, 1],
};

/// Rules for a function that starts with `push rbp; mov rbp, rsp`.
///
/// After that the frame is at `rbp + 16`, except on a return or a tail call, where `rbp` is the
/// caller's again. Nobody says where those are, so the rule looks at the code: for a `ret`, or for
/// a `pop rbp` or `leave` just before. That byte may be the end of another instruction, so the word
/// below the stack pointer must be what was popped, too. Below a call it is a return address.
#[rustfmt::skip]
const FRAME_POINTER_RULES: Steps = &[
    (1, &[dw::DW_CFA_def_cfa_offset.0, 16, dw::DW_CFA_offset.0 | RBP, 2]),
    (4, &[
        dw::DW_CFA_def_cfa_expression.0, 42,
        dw::DW_OP_breg0.0 + RIP, 0, dw::DW_OP_deref_size.0, 1,
        dw::DW_OP_const1u.0, RET, dw::DW_OP_eq.0, dw::DW_OP_bra.0, 30, 0,

        dw::DW_OP_breg0.0 + RIP, 0x7f /* -1 */, dw::DW_OP_deref_size.0, 1, dw::DW_OP_dup.0,
        dw::DW_OP_const1u.0, POP_RBP, dw::DW_OP_ne.0, dw::DW_OP_swap.0,
        dw::DW_OP_const1u.0, LEAVE, dw::DW_OP_ne.0, dw::DW_OP_and.0, dw::DW_OP_bra.0, 9, 0,

        dw::DW_OP_breg0.0 + RSP, 0x78 /* -8 */, dw::DW_OP_deref.0,
        dw::DW_OP_breg0.0 + RBP, 0, dw::DW_OP_eq.0, dw::DW_OP_bra.0, 5, 0,

        dw::DW_OP_breg0.0 + RBP, 16, dw::DW_OP_skip.0, 2, 0,
        dw::DW_OP_breg0.0 + RSP, 8,
    ]),
];

/// The top byte is the mode. A frame too large for the encoding is left to the debugger's guess.
fn compact_unwind(encoding: u32) -> Option<BodyRules> {
    const WITH_FRAME_POINTER: u32 = 1;
    const FRAMELESS: u32 = 2;
    const SAVED: [Register; 6] =
        [Register::RBX, Register::R12, Register::R13, Register::R14, Register::R15, Register::RBP];
    let words = encoding >> 16 & 0xff;
    match encoding >> 24 & 0xf {
        // Five slots of three bits, upwards from `words` below the frame pointer.
        WITH_FRAME_POINTER => {
            let slot = |index: i32| {
                let number = (encoding >> (3 * index) & 7).checked_sub(1)?;
                Some((*SAVED.get(number as usize)?, -16 - 8 * (words as i32 - index)))
            };
            let saved = (0..5).filter_map(slot).chain([(Register::RBP, -16)]).collect();
            Some(BodyRules { from: 4, base: Register::RBP, distance: 16, saved })
        }
        // The order of the pushes is one number, whose digits each pick among the registers left.
        FRAMELESS => {
            let (count, mut order) = ((encoding >> 10 & 7) as usize, (encoding & 0x3ff) as usize);
            let (mut left, mut saved) = (SAVED.to_vec(), Vec::new());
            for index in 0..count.min(SAVED.len()) {
                let weight: usize = (1..left.len()).rev().take(count - index - 1).product();
                let register = *left.get(order / weight)?;
                order %= weight;
                left.retain(|other| *other != register);
                saved.push((register, -8 - 8 * (count - index) as i32));
            }
            Some(BodyRules { from: 1, base: Register::RSP, distance: 8 * words.max(1), saved })
        }
        _ => None,
    }
}
