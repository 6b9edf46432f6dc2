//! One unit of GPU code with its symbols: an AMDGPU code object, a cubin, or PTX text.

mod contents;
mod host_library;
pub(crate) mod line_info;
pub mod ptx;
mod source_map;
mod target;

use jitscope_debug_object::image::Image as Elf;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

pub use self::contents::{Contents, Function};
pub use self::host_library::{HostLibrary, to_host_library};
pub use self::source_map::SourceMap;
use crate::input::ReadError;

/// Forms of device code that have no machine code or addresses yet, by their first bytes.
const INTERMEDIATE: [(&[u8], &str); 3] = [
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"\xde\xc0\x17\x0b", "LLVM bitcode"),
    (b"\x03\x02\x23\x07", "SPIR-V"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Amdgpu,
    Cubin,
    Ptx,
}

/// The form of `bytes`, and the GPU that they are for if they are machine code. PTX loses its
/// padding. `label` is the GPU that a container files them under.
pub fn identify(
    bytes: &mut Vec<u8>,
    label: Option<String>,
) -> Result<(Form, Option<String>), ReadError> {
    Ok(if bytes.starts_with(&elf::ELFMAG) {
        let elf = Elf::parse(bytes)?;
        match elf.header.e_machine(LE) {
            elf::EM_AMDGPU => (Form::Amdgpu, Some(target::amd_target(&elf, label.as_deref()))),
            elf::EM_CUDA => (Form::Cubin, Some(target::nvidia_target(&elf, label.as_deref()))),
            _ if label.is_none() => {
                return Err(ReadError::Not("code for an AMD or NVIDIA GPU"));
            }
            other => {
                return Err(ReadError::opaque(format!("ELF for machine {}", other.0), label));
            }
        }
    } else if let Some((_, form)) = INTERMEDIATE.iter().find(|(it, _)| bytes.starts_with(it)) {
        return Err(ReadError::opaque(*form, label));
    } else if ptx::is_ptx(bytes) {
        bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
        (Form::Ptx, None)
    } else if label.is_some() {
        return Err(ReadError::opaque("in an unknown form", label));
    } else {
        return Err(ReadError::Not("an ELF file, an offload bundle, a fatbin or PTX"));
    })
}
