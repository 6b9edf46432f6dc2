//! AArch64.

use gimli::constants as dw;
use object::{elf, macho};

use super::cpu::{BodyRules, Cpu, Formula, FrameRegisters, Register, Step, Steps, registers};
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
    is_host: cfg!(all(target_arch = "aarch64", target_endian = "little")),
    e_machine: elf::EM_AARCH64,
    macho_cpu: macho::CPU_TYPE_ARM64,
    page_size: 4096,
    frame_registers: Some(FrameRegisters {
        stack_pointer: 31,
        program_counter: 32,
        return_address: 30,
    }),
    entry_rules: ENTRY_RULES,
    frame_pointer_rules: FRAME_POINTER_RULES,
    frame_pointer_prologues: &[&[0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91]],
    // `bti c` and `bti jc`.
    landing_pads: &[&[0x5f, 0x24, 0x03, 0xd5], &[0xdf, 0x24, 0x03, 0xd5]],
    // `sub sp, sp, #N`, or a store of a pair to `[sp, #-N]!`.
    starts_frame: |code| {
        let first = code.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        first & 0xff80_03ff == 0xd100_03ff || first & 0xffc0_03e0 == 0xa980_03e0
    },
    frame_pointer_exits: Some(frame_pointer_exits),
    dialect: gimli::Vendor::AArch64,
    signing: Some(dw::DW_CFA_AARCH64_negate_ra_state),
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
#[rustfmt::skip]
const FRAME_POINTER_RULES: Steps = &[
    (4, &[dw::DW_CFA_def_cfa_offset.0, 16, dw::DW_CFA_offset.0 | FP, 2, dw::DW_CFA_offset.0 | LR, 1]),
    (8, &[dw::DW_CFA_def_cfa_register.0, FP]),
];

/// Unwinders have no column for the program counter, so no rule can look at the code. This does:
/// from `ldp x29, x30, [sp], #16` up to the next jump or return, all is as it was on entry.
fn frame_pointer_exits(code: &[u8]) -> Vec<Step> {
    const POP_FRAME: u32 = 0xa8c1_7bfd;
    const PROLOGUE: usize = 2;
    #[rustfmt::skip]
    const AS_ON_ENTRY: &[u8] = &[
        dw::DW_CFA_remember_state.0,
        dw::DW_CFA_def_cfa.0, SP, 0, dw::DW_CFA_restore.0 | FP, dw::DW_CFA_restore.0 | LR,
    ];
    const AS_BEFORE: &[u8] = &[dw::DW_CFA_restore_state.0];
    let (mut steps, mut popped) = (Vec::new(), None);
    for (index, word) in code.as_chunks().0.iter().enumerate().skip(PROLOGUE) {
        let (word, next) = (u32::from_le_bytes(*word), 4 * (index as u64 + 1));
        match (word >> 26, word & !(0x1f << 5)) {
            _ if word == POP_FRAME => popped = Some(next),
            // `b`, `br` and `ret`.
            (0b00_0101, _) | (_, 0xd61f_0000 | 0xd65f_0000) => {
                let exit = popped.take().map(|from| [(from, AS_ON_ENTRY), (next, AS_BEFORE)]);
                steps.extend(exit.into_iter().flatten());
            }
            // `bl` and `blr` need the frame, so what came before was a constant.
            (0b10_0101, _) | (_, 0xd63f_0000) => popped = None,
            _ => {}
        }
    }
    steps
}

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
