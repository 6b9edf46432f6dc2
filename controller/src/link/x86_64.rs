//! What the linker knows about x86-64: its relocations, its stubs, and how to shorten a GOT load.

use jitscope_rpc_schema::{ExecutorAddr, TlsAccess};
use object::elf;

use super::relocation::{Field, Formula, Howto};

pub(crate) const NAME: &str = "x86_64";
pub(crate) const MACHINE: elf::Machine = elf::EM_X86_64;
pub(super) const LARGE_COMMON: elf::SymbolSection = elf::SymbolSection(0xff02);
pub(super) const LARGE_SECTION: elf::SectionFlags = elf::SectionFlags(0x1000_0000);

/// `int3`, for the gaps between functions.
pub(super) const TRAP: u8 = 0xcc;

/// `sub $8, %rsp` and `add $8, %rsp; ret`: what `crti.o` and `crtn.o` put around `.init` and `.fini`.
pub(super) const AROUND_FRAGMENT: [&[u8]; 2] =
    [&[0x48, 0x83, 0xec, 0x08], &[0x48, 0x83, 0xc4, 0x08, 0xc3]];

/// What each relocation computes, and what it must fit.
pub(super) fn howto(kind: elf::RelocationType) -> Option<Howto> {
    use Field::{Any, Signed, Unsigned};
    use Formula::*;
    let (formula, field) = match kind {
        elf::R_X86_64_NONE | elf::R_X86_64_TLSDESC_CALL => (Nothing, Any(0)),
        elf::R_X86_64_64 => (Absolute, Any(8)),
        elf::R_X86_64_32 => (Absolute, Unsigned(4)),
        elf::R_X86_64_32S => (Absolute, Signed(4)),
        elf::R_X86_64_16 => (Absolute, Any(2)),
        elf::R_X86_64_8 => (Absolute, Any(1)),
        elf::R_X86_64_PC64 => (Relative, Any(8)),
        elf::R_X86_64_PC32 => (Relative, Signed(4)),
        elf::R_X86_64_PC16 => (Relative, Signed(2)),
        elf::R_X86_64_PC8 => (Relative, Signed(1)),
        elf::R_X86_64_PLT32 => (Call, Signed(4)),
        elf::R_X86_64_PLTOFF64 | elf::R_X86_64_GOTOFF64 => (FromGot, Any(8)),
        elf::R_X86_64_GOTPC32 => (ToGot, Signed(4)),
        elf::R_X86_64_GOTPC64 => (ToGot, Any(8)),
        elf::R_X86_64_GOT32 => (EntryFromGot, Signed(4)),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (EntryFromGot, Any(8)),
        elf::R_X86_64_GOTPCREL64 => (ToEntry { relaxable: false }, Any(8)),
        elf::R_X86_64_GOTPCREL
        | elf::R_X86_64_CODE_4_GOTPCRELX
        | elf::R_X86_64_CODE_5_GOTPCRELX
        | elf::R_X86_64_CODE_6_GOTPCRELX => (ToEntry { relaxable: false }, Signed(4)),
        elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            (ToEntry { relaxable: true }, Signed(4))
        }
        elf::R_X86_64_SIZE32 => (Size, Unsigned(4)),
        elf::R_X86_64_SIZE64 => (Size, Any(8)),
        elf::R_X86_64_TLSGD => (ToTlsEntry(TlsAccess::Dynamic), Signed(4)),
        elf::R_X86_64_TLSLD => (ToTlsBlockEntry, Signed(4)),
        elf::R_X86_64_GOTTPOFF
        | elf::R_X86_64_CODE_4_GOTTPOFF
        | elf::R_X86_64_CODE_5_GOTTPOFF
        | elf::R_X86_64_CODE_6_GOTTPOFF => (ToTlsEntry(TlsAccess::Static), Signed(4)),
        elf::R_X86_64_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_4_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_5_GOTPC32_TLSDESC
        | elf::R_X86_64_CODE_6_GOTPC32_TLSDESC => (ToTlsEntry(TlsAccess::Descriptor), Signed(4)),
        elf::R_X86_64_DTPOFF32 => (FromTlsBlock, Signed(4)),
        elf::R_X86_64_DTPOFF64 => (FromTlsBlock, Any(8)),
        elf::R_X86_64_TPOFF32 => (FromThreadPointer, Signed(4)),
        elf::R_X86_64_TPOFF64 => (FromThreadPointer, Any(8)),
        _ => return None,
    };
    Some(Howto { formula, field })
}

pub(super) fn relocation_name(kind: elf::RelocationType) -> String {
    let name = elf::machine_names(MACHINE).r.name(kind);
    name.map_or_else(|| format!("relocation type {}", kind.0), Into::into)
}

/// Turns the instruction that ends with `code` and a displacement from a load of a GOT entry into
/// a direct use of the entry's value. Says whether it knew the instruction.
pub(super) fn relax(code: &mut [u8], addend: i64) -> bool {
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

pub(super) const STUB_SIZE: u64 = 8;

/// `jmp *slot(%rip)`, for a stub at `stub`, if that reaches.
pub(super) fn stub(stub: ExecutorAddr, slot: ExecutorAddr) -> Option<[u8; STUB_SIZE as usize]> {
    let [a, b, c, d] = displacement(stub.offset(6), slot)?;
    Some([0xff, 0x25, a, b, c, d, TRAP, TRAP])
}

pub(crate) const LAZY_STUB_SIZE: u64 = 16;

/// `lea slot(%rip), %r11; jmp *(%r11)`. The ABI lets any call lose `r11`.
pub(crate) fn lazy_stub(
    stub: ExecutorAddr,
    slot: ExecutorAddr,
) -> Option<[u8; LAZY_STUB_SIZE as usize]> {
    let [a, b, c, d] = displacement(stub.offset(7), slot)?;
    Some([0x4c, 0x8d, 0x1d, a, b, c, d, 0x41, 0xff, 0x23, TRAP, TRAP, TRAP, TRAP, TRAP, TRAP])
}

/// Retpoline thunks are the exception: they take their target in `r11`.
pub(crate) fn can_be_lazy(function: &[u8]) -> bool {
    !function.ends_with(b"_r11")
}

fn displacement(from: ExecutorAddr, to: ExecutorAddr) -> Option<[u8; 4]> {
    Some(i32::try_from(to.0.wrapping_sub(from.0) as i64).ok()?.to_le_bytes())
}

pub(super) const STUB_FRAMES_SIZE: u64 = 44;

/// A CIE and an FDE, to lie at `at`, for `size` bytes of stubs: none of them moves the stack.
pub(super) fn stub_frames(at: ExecutorAddr, stubs: ExecutorAddr, size: u32) -> Option<Vec<u8>> {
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
