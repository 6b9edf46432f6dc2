//! Which GPU an image is for.

use jitscope_debug_object::demangle;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;

use super::contents::{Contents, Function, Kind};
use crate::read_error::ReadError;

/// The low byte of an AMDGPU file's `e_flags`, and the model's name after `gfx`.
#[rustfmt::skip]
const AMD_MODELS: &[(u8, &str)] = &[
    (0x20, "600"), (0x21, "601"), (0x22, "700"), (0x23, "701"), (0x24, "702"), (0x25, "703"),
    (0x26, "704"), (0x28, "801"), (0x29, "802"), (0x2a, "803"), (0x2b, "810"), (0x2c, "900"),
    (0x2d, "902"), (0x2e, "904"), (0x2f, "906"), (0x30, "908"), (0x31, "909"), (0x32, "90c"),
    (0x33, "1010"), (0x34, "1011"), (0x35, "1012"), (0x36, "1030"), (0x37, "1031"),
    (0x38, "1032"), (0x39, "1033"), (0x3a, "602"), (0x3b, "705"), (0x3c, "805"), (0x3d, "1035"),
    (0x3e, "1034"), (0x3f, "90a"), (0x41, "1100"), (0x42, "1013"), (0x43, "1150"),
    (0x44, "1103"), (0x45, "1036"), (0x46, "1101"), (0x47, "1102"), (0x48, "1200"),
    (0x49, "1250"), (0x4a, "1151"), (0x4c, "942"), (0x4e, "1201"), (0x4f, "950"),
    (0x51, "9-generic"), (0x52, "10-1-generic"), (0x53, "10-3-generic"), (0x54, "11-generic"),
    (0x55, "1152"), (0x58, "1153"), (0x59, "12-generic"), (0x5a, "1251"), (0x5f, "9-4-generic"),
];

pub(super) fn kind(header: &FileHeader64<LE>) -> Result<Kind, ReadError> {
    match header.e_machine(LE) {
        elf::EM_AMDGPU => Ok(Kind::Amdgpu),
        elf::EM_CUDA => Ok(Kind::Cubin),
        _ => Err(ReadError::Not("code for an AMD or NVIDIA GPU")),
    }
}

pub(super) fn model(header: &FileHeader64<LE>) -> Option<String> {
    let [low, high, ..] = header.e_flags(LE).0.to_le_bytes();
    Some(match kind(header).ok()? {
        Kind::Cubin if header.e_ident.abi_version < 8 => format!("sm_{low}"),
        Kind::Cubin => format!("sm_{high}"),
        _ => match AMD_MODELS.iter().find(|&&(code, _)| code == low) {
            Some((_, name)) => format!("gfx{name}"),
            None => format!("amdgpu-{low:#x}"),
        },
    })
}

/// The target and the kernels of PTX text. The driver compiles it, so it has no addresses.
pub(super) fn ptx_contents(text: &[u8]) -> Contents {
    let text = String::from_utf8_lossy(text);
    let code = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let mut words = code
        .flat_map(|line| line.split(|it: char| it.is_whitespace() || ",(".contains(it)))
        .filter(|word| !word.is_empty());
    let mut contents = Contents::default();
    while let Some(word) = words.next() {
        match word {
            ".target" => contents.gpu = words.next().map(str::to_owned),
            ".entry" => contents.functions.extend(words.next().map(|symbol| Function {
                name: demangle(symbol.as_bytes()),
                symbol: symbol.to_owned(),
                address: None,
                size: 0,
                kernel: true,
            })),
            ".debug_info" => contents.dwarf = true,
            _ => {}
        }
    }
    contents
}
