//! What a file is, or the reason why it cannot be linked, from its first bytes.

use object::read::elf::FileHeader;
use object::{LittleEndian as LE, archive, elf};

use super::blob::Blob;
use crate::arch::{self, Cpu};
use crate::error::{FileDefect, Result};

pub(crate) type Header = elf::FileHeader64<LE>;

#[derive(Clone, Copy)]
pub enum Format {
    Object(&'static dyn Cpu),
    Archive,
    Shared(&'static dyn Cpu),
    /// Perhaps a linker script.
    Text,
}

pub fn identify(bytes: &[u8]) -> Result<Format, FileDefect> {
    match bytes {
        [] => Err(FileDefect::Empty),
        _ if bytes.starts_with(&archive::MAGIC) => Ok(Format::Archive),
        _ if bytes.starts_with(&archive::THIN_MAGIC) => Ok(Format::Archive),
        _ if bytes.starts_with(&elf::ELFMAG) || elf::ELFMAG.starts_with(bytes) => elf_format(bytes),
        [b'B', b'C', 0xc0, 0xde, ..] | [0xde, 0xc0, 0x17, 0x0b, ..] => Err(FileDefect::Bitcode),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] => Err(FileDefect::Format("a Mach-O")),
        [0x64, 0x86 | 0xaa, ..] | [b'M', b'Z', ..] => Err(FileDefect::Format("a Windows")),
        [0, b'a', b's', b'm', ..] => Err(FileDefect::Format("a WebAssembly")),
        _ if bytes.contains(&0) => Err(FileDefect::Unknown),
        _ => Ok(Format::Text),
    }
}

fn elf_format(bytes: &[u8]) -> Result<Format, FileDefect> {
    // These fields are at the same offsets in every class and byte order.
    let &[_, _, _, _, class, order, .., first, second] = bytes
        .first_chunk::<20>()
        .ok_or_else(|| FileDefect::damaged("the ELF header is cut short"))?;
    let little = order == elf::ELFDATA2LSB.0;
    let machine =
        elf::Machine(u16::from_le_bytes(if little { [first, second] } else { [second, first] }));
    let cpu = arch::ALL.iter().find(|cpu| cpu.machine().to_elf() == machine.0);
    let cpu = match cpu {
        Some(cpu) if !little => Err(format!("big-endian {}", cpu.machine())),
        Some(cpu) if class != elf::ELFCLASS64.0 => Err(cpu.narrow_abi().into()),
        Some(&cpu) => Ok(cpu),
        None if machine == elf::EM_386 => Err("32-bit x86 (i386)".into()),
        None => Err(format!("{machine:?}").trim_start_matches("EM_").into()),
    };
    let cpu = cpu.map_err(|found| {
        let known: Vec<_> = arch::ALL.iter().map(|cpu| cpu.machine().to_string()).collect();
        FileDefect::UnknownArchitecture { found, known: known.join(" and ") }
    })?;
    match Header::parse(bytes)?.e_type(LE) {
        elf::ET_REL => Ok(Format::Object(cpu)),
        elf::ET_DYN => Ok(Format::Shared(cpu)),
        elf::ET_EXEC => Err(FileDefect::NotObject("an executable")),
        elf::ET_CORE => Err(FileDefect::NotObject("a core dump")),
        _ => Err(FileDefect::damaged("the ELF file is of no known type")),
    }
}

/// Refuses a `file` for `found` in a link for `wanted`.
pub(crate) fn check_machine(file: &Blob, found: &dyn Cpu, wanted: &dyn Cpu) -> Result<()> {
    let (found, wanted) = (found.machine(), wanted.machine());
    match found == wanted {
        true => Ok(()),
        false => Err(FileDefect::Architecture { found, wanted }.in_file(file)),
    }
}
