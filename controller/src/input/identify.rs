//! What a file is, or the reason why it cannot be linked, from its first bytes.

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, archive, elf};

use crate::error::Flaw;
use crate::link::arch;

pub(crate) type Header = elf::FileHeader64<LE>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Object,
    Archive,
    Shared,
    /// Perhaps a linker script.
    Text,
}

pub(crate) fn identify(bytes: &[u8]) -> Result<Format, Flaw> {
    match bytes {
        [] => Err(Flaw::Empty),
        _ if bytes.starts_with(&archive::MAGIC) => Ok(Format::Archive),
        _ if bytes.starts_with(&archive::THIN_MAGIC) => Ok(Format::Archive),
        _ if bytes.starts_with(&elf::ELFMAG) || elf::ELFMAG.starts_with(bytes) => elf_format(bytes),
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Err(Flaw::Bitcode),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => Err(Flaw::Format("a Mach-O")),
        [0x64, 0x86 | 0xaa, ..] | [b'M', b'Z', ..] => Err(Flaw::Format("a Windows")),
        [0, b'a', b's', b'm', ..] => Err(Flaw::Format("a WebAssembly")),
        _ if bytes.contains(&0) => Err(Flaw::Unknown),
        _ => Ok(Format::Text),
    }
}

fn elf_format(bytes: &[u8]) -> Result<Format, Flaw> {
    // These fields are at the same offsets in every class and byte order.
    let &[_, _, _, _, class, order, .., first, second] =
        bytes.first_chunk::<20>().ok_or_else(|| Flaw::damaged("the ELF header is cut short"))?;
    let little = order == elf::ELFDATA2LSB.0;
    let machine =
        elf::Machine(u16::from_le_bytes(if little { [first, second] } else { [second, first] }));
    if machine != arch::MACHINE || class != elf::ELFCLASS64.0 || !little {
        return Err(Flaw::Architecture(architecture(machine)));
    }
    match Header::parse(bytes)?.e_type(LE) {
        elf::ET_REL => Ok(Format::Object),
        elf::ET_DYN => Ok(Format::Shared),
        elf::ET_EXEC => Err(Flaw::NotObject("an executable")),
        elf::ET_CORE => Err(Flaw::NotObject("a core dump")),
        _ => Err(Flaw::damaged("the ELF file is of no known type")),
    }
}

fn architecture(machine: elf::Machine) -> String {
    match machine {
        elf::EM_AARCH64 => "AArch64".into(),
        elf::EM_386 => "32-bit x86 (i386)".into(),
        elf::EM_X86_64 => "x32".into(),
        other => format!("{other:?}").trim_start_matches("EM_").into(),
    }
}
