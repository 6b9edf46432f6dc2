//! What an AArch64 instruction does to the flow of control and to the frame.

use crate::arch::instruction::{Effect, Flow, Instruction};

const FP: u32 = 29;
const LR: u32 = 30;
const SP: u32 = 31;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.0 >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        ((self.0 << (32 - lowest - width)).cast_signed() >> (32 - width)).into()
    }
}

pub(super) fn decode(code: &[u8]) -> Option<Instruction> {
    let word = Word(u32::from_le_bytes(*code.first_chunk()?));
    Some(Instruction { length: 4, flow: flow(word), effect: effect(word) })
}

fn flow(word: Word) -> Flow {
    match () {
        // `b` and `bl`
        () if word.is(0xfc00_0000, 0x1400_0000) => Flow::Jump(4 * word.signed(0, 26)),
        () if word.is(0xfc00_0000, 0x9400_0000) => Flow::Call,
        // `b.cond`, `cbz` and `cbnz`; `tbz` and `tbnz`
        () if word.is(0xff00_0000, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) => {
            Flow::Branch(4 * word.signed(5, 19))
        }
        () if word.is(0x7e00_0000, 0x3600_0000) => Flow::Branch(4 * word.signed(5, 14)),
        // `br`, `blr` and `ret`, with or without authentication
        () if word.is(0xfeff_0000, 0xd61f_0000) => Flow::IndirectJump,
        () if word.is(0xfeff_0000, 0xd63f_0000) => Flow::Call,
        () if word.is(0xfeff_0000, 0xd65f_0000) => Flow::Return,
        // `brk` and `udf`
        () if word.is(0xffe0_0000, 0xd420_0000) || word.is(0xffff_0000, 0) => Flow::Trap,
        () => Flow::Next,
    }
}

fn effect(word: Word) -> Option<Effect> {
    let (to, from) = (word.field(0, 5), word.field(5, 5));
    match () {
        () if word.is(0xbf80_0000, 0x9100_0000) => add_immediate(word, to, from),
        // `add` and `sub` of a register, and `and` of an immediate
        () if word.is(0xbfe0_0000, 0x8b20_0000) || word.is(0xff80_0000, 0x9200_0000) => {
            (to == SP).then_some(Effect::LoseSp)
        }
        () if from != SP => None,
        () if word.is(0x3a00_0000, 0x2800_0000) => load_or_store_pair(word),
        // `ldr` and `str` that write the address back
        () if word.is(0x3b20_0400, 0x3800_0400) => Some(Effect::AddToSp(word.signed(12, 9))),
        () => None,
    }
}

/// `add` and `sub`, of which `mov` to or from `sp` is one.
fn add_immediate(word: Word, to: u32, from: u32) -> Option<Effect> {
    let size = i64::from(word.field(10, 12) << (12 * word.field(22, 1)));
    let amount = if word.field(30, 1) == 1 { -size } else { size };
    Some(match (to, from) {
        (SP, SP) => Effect::AddToSp(amount),
        (SP, FP) => Effect::SpFromFp(amount),
        (SP, _) => Effect::SwitchStack,
        (FP, SP) => Effect::FpFromSp(amount),
        _ => return None,
    })
}

/// `ldp` and `stp`, at `sp`.
fn load_or_store_pair(word: Word) -> Option<Effect> {
    const POST_INDEXED: u32 = 1;
    const PRE_INDEXED: u32 = 3;

    let (size, is_vector) = (word.field(30, 2), word.field(26, 1) == 1);
    let offset = word.signed(15, 7) << (2 + if is_vector { size } else { size / 2 });
    let (before, at, after) = match word.field(23, 2) {
        POST_INDEXED => (0, 0, offset),
        PRE_INDEXED => (offset, 0, 0),
        _ => (0, offset, 0),
    };
    let is_frame_record = !is_vector && (word.field(0, 5), word.field(10, 5)) == (FP, LR);
    match (is_frame_record, word.field(22, 1) == 1) {
        (true, false) if after == 0 => Some(Effect::Save { push: before, at }),
        (true, true) if before == 0 => Some(Effect::Restore { at, pop: after }),
        _ => (before + after != 0).then_some(Effect::AddToSp(before + after)),
    }
}
