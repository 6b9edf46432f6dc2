//! Splitting an x86-64 instruction into its fields.
//!
//! ```text
//! prefixes | REX, VEX or EVEX | opcode | ModRM | SIB | displacement | immediate
//! ```
//!
//! The opcode says whether there is a ModRM byte and how long the immediate is. ModRM names a
//! register and one more operand, and says whether a SIB byte and a displacement follow.

const LONGEST: usize = 15;

/// Registers go by their numbers in the encoding, which are not DWARF's.
pub(super) struct Fields {
    pub(super) length: usize,
    pub(super) opcode: Opcode,
    /// ModRM's register, or the one in the opcode's low bits. For some opcodes it picks the operation.
    pub(super) register: u8,
    pub(super) operand: Operand,
    pub(super) immediate: i64,
}

#[derive(Clone, Copy)]
pub(super) enum Opcode {
    Plain(u8),
    /// After `0f`.
    Escaped(u8),
    /// After `0f 38`, or in a map that only EVEX reaches.
    Vector,
    /// After `0f 3a`.
    VectorWithImmediate,
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(u8),
    /// Memory at a register plus a displacement.
    Based(u8, i64),
    /// The same, plus a second register.
    Indexed(u8),
    Other,
}

/// The bits of a REX prefix.
#[derive(Clone, Copy, Default)]
struct Rex(u8);

impl Rex {
    const BASE: u8 = 1;
    const INDEX: u8 = 2;
    const REGISTER: u8 = 4;
    const WIDE: u8 = 8;

    fn has(self, bit: u8) -> bool {
        self.0 & bit != 0
    }

    fn extend(self, bit: u8, field: u8) -> u8 {
        field & 7 | u8::from(self.has(bit)) << 3
    }
}

struct Bytes<'a>(&'a [u8]);

impl Bytes<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn signed(&mut self, size: usize) -> Option<i64> {
        let bytes = self.0.split_off(..size)?;
        let sign = bytes.last().map_or(0, |&top| i64::from(top.cast_signed() >> 7));
        Some(bytes.iter().rfold(sign, |value, &byte| value << 8 | i64::from(byte)))
    }
}

/// `None` if `code` is cut short, or starts with no instruction.
pub(super) fn split(code: &[u8]) -> Option<Fields> {
    let code = &code[..code.len().min(LONGEST)];
    let mut bytes = Bytes(code);
    let (mut rex, mut is_16_bit) = (Rex::default(), false);
    let first = loop {
        match bytes.byte()? {
            0x66 => is_16_bit = true,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 | 0xf3 => {}
            prefix @ 0x40..=0x4f => rex = Rex(prefix),
            first => break first,
        }
    };
    let opcode = read_opcode(first, &mut bytes)?;
    let word = if is_16_bit && !rex.has(Rex::WIDE) { 2 } else { 4 };
    let (has_modrm, immediate_size) = shape(opcode, word, rex)?;
    let (register, operand) = match has_modrm {
        true => read_modrm(&mut bytes, rex)?,
        false => (rex.extend(Rex::BASE, first), Operand::Other),
    };
    let immediate_size = match (opcode, register & 7) {
        // Of these two groups, only `test` has one.
        (Opcode::Plain(0xf6), 0 | 1) => 1,
        (Opcode::Plain(0xf7), 0 | 1) => word,
        _ => immediate_size,
    };
    let immediate = bytes.signed(immediate_size)?;
    Some(Fields { length: code.len() - bytes.0.len(), opcode, register, operand, immediate })
}

fn read_opcode(first: u8, bytes: &mut Bytes<'_>) -> Option<Opcode> {
    let map = match first {
        0x0f => match bytes.byte()? {
            0x38 => 2,
            0x3a => 3,
            second => return Some(Opcode::Escaped(second)),
        },
        // VEX in two bytes and in three, and EVEX in four.
        0xc5 => bytes.byte().map(|_| 1)?,
        0xc4 => bytes.signed(2)? & 0x1f,
        0x62 => bytes.signed(3)? & 7,
        _ => return Some(Opcode::Plain(first)),
    };
    Some(match (map, bytes.byte()?) {
        (1, opcode) => Opcode::Escaped(opcode),
        (3, _) => Opcode::VectorWithImmediate,
        _ => Opcode::Vector,
    })
}

/// Whether there is a ModRM byte, and the size of the immediate, in which `word` is the usual one.
fn shape(opcode: Opcode, word: usize, rex: Rex) -> Option<(bool, usize)> {
    Some(match opcode {
        Opcode::Plain(arithmetic @ 0x00..=0x3f) => match arithmetic & 7 {
            0..=3 => (true, 0),
            4 => (false, 1),
            5 => (false, word),
            _ => return None,
        },
        Opcode::Plain(opcode) => match opcode {
            0x60 | 0x61 | 0x82 | 0x9a | 0xce | 0xd4..=0xd6 | 0xea => return None,
            0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => (true, 0),
            0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
            0x69 | 0x81 | 0xc7 => (true, word),
            0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe7 | 0xeb => (false, 1),
            0xc2 | 0xca => (false, 2),
            0xc8 => (false, 3),
            0xe8 | 0xe9 => (false, 4),
            0xa0..=0xa3 => (false, 8),
            0xb8..=0xbf if rex.has(Rex::WIDE) => (false, 8),
            0x68 | 0xa9 | 0xb8..=0xbf => (false, word),
            _ => (false, 0),
        },
        Opcode::Escaped(opcode) => match opcode {
            0x05..=0x0b | 0x0e | 0x30..=0x37 | 0x77 => (false, 0),
            0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf => (false, 0),
            0x80..=0x8f => (false, 4),
            0x0f | 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6 => (true, 1),
            _ => (true, 0),
        },
        Opcode::Vector => (true, 0),
        Opcode::VectorWithImmediate => (true, 1),
    })
}

fn read_modrm(bytes: &mut Bytes<'_>, rex: Rex) -> Option<(u8, Operand)> {
    /// As a base, it means that a SIB byte follows, and as an index there, that there is none.
    const ESCAPE: u8 = 4;
    /// As a base with no displacement, it means an address, absolute or from `rip`.
    const NO_BASE: u8 = 5;

    let modrm = bytes.byte()?;
    let (mode, register) = (modrm >> 6, rex.extend(Rex::REGISTER, modrm >> 3));
    if mode == 3 {
        return Some((register, Operand::Register(rex.extend(Rex::BASE, modrm))));
    }
    let sib = if modrm & 7 == ESCAPE { Some(bytes.byte()?) } else { None };
    let base = rex.extend(Rex::BASE, sib.unwrap_or(modrm));
    if mode == 0 && base & 7 == NO_BASE {
        return bytes.signed(4).map(|_| (register, Operand::Other));
    }
    let displacement = bytes.signed([0, 1, 4][usize::from(mode)])?;
    let is_indexed = sib.is_some_and(|sib| rex.extend(Rex::INDEX, sib >> 3) != ESCAPE);
    let operand =
        if is_indexed { Operand::Indexed(base) } else { Operand::Based(base, displacement) };
    Some((register, operand))
}
