//! What an x86-64 instruction does to the flow of control and to the frame.

use super::encoding::Opcode::{Escaped, Plain};
use super::encoding::Operand::{Based, Indexed, Register};
use super::encoding::{self, Fields, Operand};
use crate::arch::instruction::{Effect, Flow, Instruction};

const RSP: u8 = 4;
const RBP: u8 = 5;
/// The registers' DWARF numbers.
const DWARF: [usize; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

pub(super) fn decode(code: &[u8]) -> Option<Instruction> {
    // It would be `add [rax], al`, but is memory that has yet to be written.
    if code.starts_with(&[0, 0]) {
        return None;
    }
    let fields = encoding::split(code)?;
    Some(Instruction { length: fields.length, flow: flow(&fields), effect: effect(&fields) })
}

fn flow(fields: &Fields) -> Flow {
    let target = (fields.length as i64).wrapping_add(fields.immediate);
    match (fields.opcode, fields.register & 7) {
        (Plain(0xe8), _) | (Plain(0xff), 2) => Flow::Call,
        (Plain(0x70..=0x7f | 0xe0..=0xe3) | Escaped(0x80..=0x8f), _) => Flow::Branch(target),
        (Plain(0xe9 | 0xeb), _) => Flow::Jump(target),
        (Plain(0xff), 4) => Flow::IndirectJump,
        (Plain(0xc2 | 0xc3), _) => Flow::Return,
        // `int3`, `hlt` and `ud2`.
        (Plain(0xcc | 0xf4) | Escaped(0x0b), _) => Flow::Trap,
        _ => Flow::Next,
    }
}

fn effect(&Fields { opcode, register, operand, immediate, .. }: &Fields) -> Option<Effect> {
    let Plain(opcode) = opcode else { return None };
    Some(match (opcode, register, operand) {
        // `push`, `pop`, `leave` and `enter`
        (0x55, RBP, _) => Effect::Save { push: -8, at: 0 },
        (0x5d, RBP, _) => Effect::Restore { at: 0, pop: 8 },
        (0x5c, RSP, _) => Effect::SwitchStack,
        (0x50..=0x57, ..) => Effect::Push(DWARF[usize::from(register)]),
        (0x58..=0x5f, ..) => Effect::Pop(DWARF[usize::from(register)]),
        (0x68 | 0x6a | 0x9c, ..) | (0xff, 6, _) => Effect::AddToSp(-8),
        (0x8f | 0x9d, ..) => Effect::AddToSp(8),
        (0xc9, ..) => Effect::Leave,
        (0xc8, ..) => Effect::LoseSp,
        // `add`, `sub` and `and`, of an immediate and then of anything else
        (0x81 | 0x83, 0, Register(RSP)) => Effect::AddToSp(immediate),
        (0x81 | 0x83, 5, Register(RSP)) => Effect::AddToSp(-immediate),
        (0x81 | 0x83, 0, Register(RBP)) => Effect::AddToFp(immediate),
        (0x81 | 0x83, 4, Register(RSP)) => Effect::LoseSp,
        (0x01 | 0x21 | 0x29, _, Register(RSP)) | (0x03 | 0x23 | 0x2b, RSP, _) => Effect::LoseSp,
        // `lea`
        (0x8d, RSP, Based(RSP, offset)) => Effect::AddToSp(offset),
        (0x8d, RSP, Based(RBP, offset)) => Effect::SpFromFp(offset),
        (0x8d, RBP, Based(RSP, offset)) => Effect::FpFromSp(offset),
        (0x8d, RSP, Indexed(RSP | RBP)) => Effect::LoseSp,
        (0x8d, RSP, _) => Effect::SwitchStack,
        // `xchg` and `mov`
        (0x87 | 0x94, RSP, _) | (0x87, _, Register(RSP)) => Effect::SwitchStack,
        (0x89, ..) => copy(operand, Register(register))?,
        (0x8b, ..) => copy(Register(register), operand)?,
        _ => return None,
    })
}

fn copy(to: Operand, from: Operand) -> Option<Effect> {
    Some(match (to, from) {
        (Register(RBP), Register(RSP)) => Effect::FpFromSp(0),
        (Register(RSP), Register(RBP)) => Effect::SpFromFp(0),
        (Based(RSP, at), Register(RBP)) => Effect::Save { push: 0, at },
        (Register(RBP), Based(RSP, at)) => Effect::Restore { at, pop: 0 },
        (Register(RBP), Based(RBP, 0)) => Effect::Unlink,
        // A value that was kept in the frame, as around a call that needs the stack aligned.
        (Register(RSP), Based(RSP | RBP, _)) => Effect::LoseSp,
        (Register(RSP), _) => Effect::SwitchStack,
        _ => return None,
    })
}
