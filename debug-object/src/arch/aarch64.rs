//! AArch64.

use gimli::constants as dw;
use object::{elf, macho};

use super::cpu::{BodyRules, Cpu, Formula, Register, Steps, registers};
use crate::record::Cie;

registers! { "AArch64":
    X0 = 0, X1 = 1, X2 = 2, X3 = 3, X4 = 4, X5 = 5, X6 = 6, X7 = 7,
    X8 = 8, X9 = 9, X10 = 10, X11 = 11, X12 = 12, X13 = 13, X14 = 14, X15 = 15,
    X16 = 16, X17 = 17, X18 = 18, X19 = 19, X20 = 20, X21 = 21, X22 = 22, X23 = 23,
    X24 = 24, X25 = 25, X26 = 26, X27 = 27, X28 = 28, X29 = 29, X30 = 30, SP = 31,
    V0 = 64, V1 = 65, V2 = 66, V3 = 67, V4 = 68, V5 = 69, V6 = 70, V7 = 71,
    V8 = 72, V9 = 73, V10 = 74, V11 = 75, V12 = 76, V13 = 77, V14 = 78, V15 = 79,
    V16 = 80, V17 = 81, V18 = 82, V19 = 83, V20 = 84, V21 = 85, V22 = 86, V23 = 87,
    V24 = 88, V25 = 89, V26 = 90, V27 = 91, V28 = 92, V29 = 93, V30 = 94, V31 = 95
}

const FP: u8 = Register::X29.0 as u8;
const LR: u8 = Register::X30.0 as u8;
const SP: u8 = Register::SP.0 as u8;

pub(super) const CPU: Cpu = Cpu {
    name: "AArch64",
    is_host: cfg!(target_arch = "aarch64"),
    e_machine: elf::EM_AARCH64,
    macho_cpu: macho::CPU_TYPE_ARM64,
    page_size: 4096,
    entry_rules: ENTRY_RULES,
    frame_pointer_rules: FRAME_POINTER_RULES,
    relocations: |kind| match kind {
        elf::R_AARCH64_ABS64 => Some((Formula::Absolute, 8)),
        elf::R_AARCH64_ABS32 => Some((Formula::Absolute, 4)),
        elf::R_AARCH64_PREL64 => Some((Formula::Relative, 8)),
        elf::R_AARCH64_PREL32 => Some((Formula::Relative, 4)),
        elf::R_AARCH64_TLS_DTPREL => Some((Formula::InSection, 8)),
        _ => None,
    },
    compact_unwind,
};

/// Code is counted in instructions and the stack in words (-8). The return address is in `x30`.
const ENTRY_RULES: Cie<'static> = Cie {
    version: 1,
    is_signal_frame: false,
    factors: &[4, 0x78, LR],
    instructions: &[dw::DW_CFA_def_cfa.0, SP, 0],
};

/// Rules for a function that starts with `stp x29, x30, [sp, #-16]!; mov x29, sp`.
///
/// Unwinders have no column for the program counter, so a rule cannot look for the `ret`, and on
/// that one instruction the caller is skipped.
#[rustfmt::skip]
const FRAME_POINTER_RULES: Steps = &[
    (4, &[dw::DW_CFA_def_cfa_offset.0, 16, dw::DW_CFA_offset.0 | FP, 2, dw::DW_CFA_offset.0 | LR, 1]),
    (8, &[dw::DW_CFA_def_cfa_register.0, FP]),
];

/// The top byte is the mode, and each low bit stands for a pair of registers, saved downwards.
fn compact_unwind(encoding: u32) -> Option<BodyRules> {
    const FRAMELESS: u32 = 2;
    const WITH_FRAME_POINTER: u32 = 4;
    let (base, distance, mut registers) = match encoding >> 24 & 0xf {
        FRAMELESS => (Register::SP, 16 * (encoding >> 12 & 0xfff), Vec::new()),
        WITH_FRAME_POINTER => (Register::X29, 16, vec![Register::X30, Register::X29]),
        _ => return None,
    };
    let integers = (0..5).map(|pair| (pair, Register::X19.0 + 2 * pair));
    let floats = (0..4).map(|pair| (8 + pair, Register::V8.0 + 2 * pair));
    let pairs = integers.chain(floats).filter(|(bit, _)| encoding >> bit & 1 != 0);
    registers.extend(pairs.flat_map(|(_, first)| [Register(first), Register(first + 1)]));
    let saved = registers.into_iter().zip((1..).map(|slot| -8 * slot)).collect();
    Some(BodyRules { from: 4, base, distance, saved })
}
