//! What the linker knows about AArch64: its relocations, its stubs and its veneers.
//!
//! The ABI lets any call lose `x16` and `x17`, even one with a variant calling convention, and a
//! jump through either may land on a function's `bti c`. So all code here keeps to those two.

mod fields;
mod relocations;

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::ExecutorAddr;
use object::elf;

use super::cpu::{Cpu, Veneers};
use crate::relocation::{Field, Howto, Origin};

pub(super) struct Aarch64;

const BTI_C: u32 = 0xd503_245f;
const ADRP_X16: u32 = 0x9000_0010;
const ADRP_X17: u32 = 0x9000_0011;
const ADD_X16: u32 = 0x9100_0210;
const LDR_X17: u32 = 0xf940_0231;
const BR_X16: u32 = 0xd61f_0200;
const BR_X17: u32 = 0xd61f_0220;
const B: u32 = 0x1400_0000;
const BL: u32 = 0x9400_0000;
/// `stp x29, x30, [sp, #-16]!` and `ldp x29, x30, [sp], #16`.
const PUSH_FRAME: u32 = 0xa9bf_7bfd;
const POP_FRAME: u32 = 0xa8c1_7bfd;
const MOV_X29_SP: u32 = 0x9100_03fd;
const RET: u32 = 0xd65f_03c0;

impl Cpu for Aarch64 {
    fn machine(&self) -> Machine {
        Machine::Aarch64
    }

    fn triple_name(&self) -> &'static str {
        "aarch64"
    }

    fn narrow_abi(&self) -> &'static str {
        "AArch64 ILP32"
    }

    fn howto(&self, kind: elf::RelocationType) -> Option<Howto> {
        relocations::howto(kind)
    }

    /// `sub sp, sp, #N` or `stp x29, x30, [sp, #-N]!`, after any hints such as `bti`.
    fn looks_unoptimised(&self, code: &[u8]) -> bool {
        let mut instructions = code.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
        instructions.find(|it| it & 0xffff_f01f != 0xd503_201f).is_some_and(|first| {
            first & 0xff80_03ff == 0xd100_03ff || first & 0xffc0_7fff == 0xa980_7bfd
        })
    }

    fn has_section_anchors(&self) -> bool {
        true
    }

    /// `$x` and `$d` say where instructions and data begin.
    fn is_marker(&self, name: &[u8]) -> bool {
        matches!(name, [b'$', b'x' | b'd'] | [b'$', b'x' | b'd', b'.', ..])
    }

    /// Four of these are `udf #0`.
    fn trap(&self) -> u8 {
        0
    }

    fn around_fragment(&self) -> [&'static [u8]; 2] {
        const BEFORE: [[u8; 4]; 3] =
            [BTI_C.to_le_bytes(), PUSH_FRAME.to_le_bytes(), MOV_X29_SP.to_le_bytes()];
        const AFTER: [[u8; 4]; 2] = [POP_FRAME.to_le_bytes(), RET.to_le_bytes()];
        [BEFORE.as_flattened(), AFTER.as_flattened()]
    }

    fn veneers(&self) -> Option<Veneers> {
        let write = |at, to| Some(Code::at(at).address_in_x16(to)?.op(BR_X16).bytes);
        Some(Veneers { reach: 128 << 20, size: 12, write })
    }

    fn stub_size(&self) -> u64 {
        16
    }

    /// It leaves `x16` alone, since the way from a thunk to the resolver leads through a stub.
    fn stub(&self, at: ExecutorAddr, slot: ExecutorAddr) -> Option<Vec<u8>> {
        let code = Code::at(at).op(BTI_C).to(ADRP_X17, fields::ADRP, Origin::ThisPage, slot)?;
        Some(code.to(LDR_X17, &fields::LOW_12[3], Origin::Zero, slot)?.op(BR_X17).bytes)
    }

    fn thunk_size(&self) -> u64 {
        16
    }

    fn thunk(&self, at: ExecutorAddr, slot: ExecutorAddr, next: ExecutorAddr) -> Option<Vec<u8>> {
        let code = Code::at(at).op(BTI_C).address_in_x16(slot)?;
        Some(code.to(B, fields::BRANCH, Origin::Here, next)?.bytes)
    }

    fn resolve_and_jump(&self, at: ExecutorAddr, resolver: ExecutorAddr) -> Option<Vec<u8>> {
        let code = Code::at(at).op(PUSH_FRAME).to(BL, fields::BRANCH, Origin::Here, resolver)?;
        Some(code.op(POP_FRAME).op(BR_X16).bytes)
    }

    fn stub_frames_size(&self) -> u64 {
        56
    }

    fn stub_frames(
        &self,
        at: ExecutorAddr,
        stubs: ExecutorAddr,
        size: u32,
        resolving: Option<u32>,
    ) -> Option<Vec<u8>> {
        #[rustfmt::skip]
        let cie = [
            16, 0, 0, 0, 0, 0, 0, 0,
            1, b'z', b'R', 0, // version, augmentation
            4, 0x78, 30,      // code and data alignment, return address column
            1, 0x1b,          // addresses are 32-bit and relative
            0x0c, 31, 0,      // the frame's address is sp
        ];
        #[rustfmt::skip]
        let rules = resolving.map(|offset| {
            let [a, b, c, d] = (offset / 4 + 1).to_le_bytes();
            [
                0x04, a, b, c, d, 0x0e, 16, 0x9d, 2, 0x9e, 1, // once x29 and x30 are pushed
                0x42, 0x0e, 0, 0xdd, 0xde,                    // and two instructions later
            ]
        });
        let start = stubs.0.wrapping_sub(at.offset(cie.len() as u64 + 8).0);
        let start = i32::try_from(start as i64).ok()?.to_le_bytes();
        let fde = [32u32.to_le_bytes(), 24u32.to_le_bytes(), start, size.to_le_bytes()];
        Some([&cie, fde.as_flattened(), &[0], &rules.unwrap_or_default(), &[0; 3]].concat())
    }
}

/// Instructions that will lie at `start`.
struct Code {
    start: ExecutorAddr,
    bytes: Vec<u8>,
}

impl Code {
    fn at(start: ExecutorAddr) -> Self {
        Self { start, bytes: Vec::with_capacity(16) }
    }

    fn op(mut self, instruction: u32) -> Self {
        self.bytes.extend(instruction.to_le_bytes());
        self
    }

    /// An instruction that refers to `target`, if it reaches.
    fn to(self, opcode: u32, field: &Field, origin: Origin, target: ExecutorAddr) -> Option<Self> {
        let here = self.start.offset(self.bytes.len() as u64);
        let mut instruction = opcode.to_le_bytes();
        field.apply(&mut instruction, origin.distance(target.0, here.0, 0)).ok()?;
        Some(self.op(u32::from_le_bytes(instruction)))
    }

    fn address_in_x16(self, target: ExecutorAddr) -> Option<Self> {
        let code = self.to(ADRP_X16, fields::ADRP, Origin::ThisPage, target)?;
        code.to(ADD_X16, &fields::LOW_12[0], Origin::Zero, target)
    }
}
