//! What the linker knows about x86-64: its relocations, its stubs, and how to shorten a GOT load.

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::{ExecutorAddr, TlsAccess};
use object::elf;

use super::cpu::Cpu;
use crate::relocation::{Field, Formula, Howto, Operand, Origin};

pub(super) struct X86_64;

const INT3: u8 = 0xcc;
const SHN_X86_64_LCOMMON: elf::SymbolSection = elf::SymbolSection(0xff02);
const SHF_X86_64_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);

impl Cpu for X86_64 {
    fn machine(&self) -> Machine {
        Machine::X86_64
    }

    fn triple_name(&self) -> &'static str {
        "x86_64"
    }

    fn narrow_abi(&self) -> &'static str {
        "x32"
    }

    fn howto(&self, kind: elf::RelocationType) -> Option<Howto> {
        use Operand::*;
        use Origin::{GotStart, Here, Zero};
        use TlsAccess::{Descriptor, Dynamic, Static};
        const ENTRY: Operand = GotEntry { relaxable: false };
        let (operand, origin, field) = match kind {
            elf::R_X86_64_NONE | elf::R_X86_64_TLSDESC_CALL => (Nothing, Zero, Field::NONE),
            elf::R_X86_64_64 => (Symbol, Zero, Field::WORD_64),
            elf::R_X86_64_32 => (Symbol, Zero, Field::UNSIGNED_32),
            elf::R_X86_64_32S => (Symbol, Zero, Field::SIGNED_32),
            elf::R_X86_64_16 => (Symbol, Zero, Field::EITHER_16),
            elf::R_X86_64_8 => (Symbol, Zero, Field::EITHER_8),
            elf::R_X86_64_PC64 => (Symbol, Here, Field::WORD_64),
            elf::R_X86_64_PC32 => (Symbol, Here, Field::SIGNED_32),
            elf::R_X86_64_PC16 => (Symbol, Here, Field::SIGNED_16),
            elf::R_X86_64_PC8 => (Symbol, Here, Field::SIGNED_8),
            elf::R_X86_64_PLT32 => (Callee, Here, Field::SIGNED_32),
            elf::R_X86_64_PLTOFF64 | elf::R_X86_64_GOTOFF64 => (Symbol, GotStart, Field::WORD_64),
            elf::R_X86_64_GOTPC32 => (Got, Here, Field::SIGNED_32),
            elf::R_X86_64_GOTPC64 => (Got, Here, Field::WORD_64),
            elf::R_X86_64_GOT32 => (ENTRY, GotStart, Field::SIGNED_32),
            elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (ENTRY, GotStart, Field::WORD_64),
            elf::R_X86_64_GOTPCREL64 => (ENTRY, Here, Field::WORD_64),
            elf::R_X86_64_GOTPCREL
            | elf::R_X86_64_CODE_4_GOTPCRELX
            | elf::R_X86_64_CODE_5_GOTPCRELX
            | elf::R_X86_64_CODE_6_GOTPCRELX => (ENTRY, Here, Field::SIGNED_32),
            elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                (GotEntry { relaxable: true }, Here, Field::SIGNED_32)
            }
            elf::R_X86_64_SIZE32 => (Size, Zero, Field::UNSIGNED_32),
            elf::R_X86_64_SIZE64 => (Size, Zero, Field::WORD_64),
            elf::R_X86_64_TLSGD => (TlsEntry(Dynamic), Here, Field::SIGNED_32),
            elf::R_X86_64_TLSLD => (TlsBlockEntry, Here, Field::SIGNED_32),
            elf::R_X86_64_GOTTPOFF
            | elf::R_X86_64_CODE_4_GOTTPOFF
            | elf::R_X86_64_CODE_5_GOTTPOFF
            | elf::R_X86_64_CODE_6_GOTTPOFF => (TlsEntry(Static), Here, Field::SIGNED_32),
            elf::R_X86_64_GOTPC32_TLSDESC
            | elf::R_X86_64_CODE_4_GOTPC32_TLSDESC
            | elf::R_X86_64_CODE_5_GOTPC32_TLSDESC
            | elf::R_X86_64_CODE_6_GOTPC32_TLSDESC => {
                (TlsEntry(Descriptor), Here, Field::SIGNED_32)
            }
            elf::R_X86_64_DTPOFF32 => (TlsBlockOffset, Zero, Field::SIGNED_32),
            elf::R_X86_64_DTPOFF64 => (TlsBlockOffset, Zero, Field::WORD_64),
            elf::R_X86_64_TPOFF32 => (ThreadOffset, Zero, Field::SIGNED_32),
            elf::R_X86_64_TPOFF64 => (ThreadOffset, Zero, Field::WORD_64),
            _ => return None,
        };
        Some(Howto { formula: Formula(operand, origin), field })
    }

    fn relax(&self, code: &mut [u8], at: usize, addend: i64) -> bool {
        let code = &mut code[..at];
        // A call of `__tls_get_addr` is padded with prefixes, which would make a direct call 16-bit.
        if matches!(code, [.., 0x66, 0x48, 0xff, _]) {
            return false;
        }
        // With any other addend the displacement is not the end of the instruction.
        let (Some(opcode), -4) = (code.last_chunk_mut(), addend) else { return false };
        *opcode = match *opcode {
            [0x8b, operands] => [0x8d, operands], // mov to lea
            [0xff, 0x15] => [0x67, 0xe8],         // call, padded with a prefix
            [0xff, 0x25] => [0x90, 0xe9],         // jmp, after a nop
            _ => return false,
        };
        true
    }

    fn calls_through_got(&self, code: &[u8], at: usize) -> bool {
        matches!(code[..at], [.., 0xff, 0x15 | 0x25])
    }

    /// `push rbp; mov rbp, rsp`, after any `endbr64`.
    fn looks_unoptimised(&self, code: &[u8]) -> bool {
        let code = code.strip_prefix(&[0xf3, 0x0f, 0x1e, 0xfa]).unwrap_or(code);
        code.starts_with(&[0x55, 0x48, 0x89, 0xe5])
    }

    fn is_common(&self, section: elf::SymbolSection) -> bool {
        section == SHN_X86_64_LCOMMON
    }

    fn is_large(&self, flags: elf::SectionFlags) -> bool {
        flags.contains(SHF_X86_64_LARGE)
    }

    /// `fs.base`.
    fn thread_pointer(&self) -> Option<u8> {
        Some(58)
    }

    fn trap(&self) -> u8 {
        INT3
    }

    /// `sub $8, %rsp`, and `add $8, %rsp; ret`.
    fn around_fragment(&self) -> [&'static [u8]; 2] {
        [&[0x48, 0x83, 0xec, 0x08], &[0x48, 0x83, 0xc4, 0x08, 0xc3]]
    }

    fn stub_size(&self) -> u64 {
        8
    }

    /// `jmp *slot(%rip)`
    fn stub(&self, at: ExecutorAddr, slot: ExecutorAddr) -> Option<Vec<u8>> {
        let [a, b, c, d] = displacement(at.offset(6), slot)?;
        Some(vec![0xff, 0x25, a, b, c, d, INT3, INT3])
    }

    fn thunk_size(&self) -> u64 {
        12
    }

    /// `lea slot(%rip), %r11; jmp next`. The ABI lets any call lose `r11`.
    fn thunk(&self, at: ExecutorAddr, slot: ExecutorAddr, next: ExecutorAddr) -> Option<Vec<u8>> {
        let (slot, next) = (displacement(at.offset(7), slot)?, displacement(at.offset(12), next)?);
        Some([&[0x4c, 0x8d, 0x1d][..], &slot, &[0xe9], &next].concat())
    }

    /// `call resolver; jmp *%r11`
    fn resolve_and_jump(&self, at: ExecutorAddr, resolver: ExecutorAddr) -> Option<Vec<u8>> {
        let [a, b, c, d] = displacement(at.offset(5), resolver)?;
        Some(vec![0xe8, a, b, c, d, 0x41, 0xff, 0xe3])
    }

    /// Retpoline thunks are the exception: they take their target in `r11`.
    fn can_be_lazy(&self, function: &[u8]) -> bool {
        !function.ends_with(b"_r11")
    }

    fn stub_frames_size(&self) -> u64 {
        44
    }

    fn stub_frames(
        &self,
        at: ExecutorAddr,
        stubs: ExecutorAddr,
        size: u32,
        _resolving: Option<u32>,
    ) -> Option<Vec<u8>> {
        #[rustfmt::skip]
        let cie = [
            20, 0, 0, 0, 0, 0, 0, 0,
            1, b'z', b'R', 0, // version, augmentation
            1, 0x78, 16,      // code and data alignment, return address column
            1, 0x1b,          // addresses are 32-bit and relative
            0x0c, 7, 8,       // the frame's address is rsp + 8
            0x90, 1, 0, 0,    // and the return address is just below it
        ];
        let start = displacement(at.offset(cie.len() as u64 + 8), stubs)?;
        let fde = [16u32.to_le_bytes(), 28u32.to_le_bytes(), start, size.to_le_bytes(), [0; 4]];
        Some([&cie, fde.as_flattened()].concat())
    }
}

fn displacement(from: ExecutorAddr, to: ExecutorAddr) -> Option<[u8; 4]> {
    Some(i32::try_from(to.0.wrapping_sub(from.0) as i64).ok()?.to_le_bytes())
}
