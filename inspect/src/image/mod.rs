//! An *image* is one unit of code with its symbols: the ELF file of a JIT entry, an AMDGPU code
//! object, a cubin, or PTX text.

mod contents;
mod disguise;
mod gpu;
mod ptx;

use std::borrow::Cow;
use std::fs::File;
use std::sync::Arc;

use jitscope_debug_object::Symbolizer;
use jitscope_debug_object::image::Image as Elf;
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, elf};

pub use self::contents::{Contents, Function, Kind};
pub use self::disguise::disguise;
use crate::budget::Budget;
use crate::container::{Place, Store};
use crate::ids::Address;
use crate::origin::Origin;
use crate::read_error::ReadError;

/// Forms of device code that have no machine code or addresses yet, by their first bytes.
const INTERMEDIATE: [(&[u8], &str); 3] = [
    (b"BC\xc0\xde", "LLVM bitcode"),
    (b"\xde\xc0\x17\x0b", "LLVM bitcode"),
    (b"\x03\x02\x23\x07", "SPIR-V"),
];

pub struct Image {
    pub kind: Kind,
    pub origin: Origin,
    /// What was added to the file's addresses. `None` if it is not loaded, or nobody says where.
    pub bias: Option<Address>,
    pub contents: Contents,
    pub(crate) size: usize,
    bytes: Bytes,
}

enum Bytes {
    Held(Vec<u8>),
    /// They are read again when they are needed.
    InFile(Arc<Store<File>>, Place),
}

impl Image {
    /// A JIT entry's addresses are final.
    pub(crate) fn jit(origin: Origin, bytes: Vec<u8>) -> Self {
        Self::new(Kind::Jit, origin, bytes)
    }

    pub(crate) fn new(kind: Kind, origin: Origin, bytes: Vec<u8>) -> Self {
        let (size, contents) = (bytes.len(), Contents::default());
        Self { kind, origin, bias: None, contents, size, bytes: Bytes::Held(bytes) }
    }

    /// `label` is the GPU that a container files it under.
    pub(crate) fn gpu(
        origin: Origin,
        mut bytes: Vec<u8>,
        label: Option<String>,
    ) -> Result<Self, ReadError> {
        let (kind, target) = if bytes.starts_with(&elf::ELFMAG) {
            let elf = Elf::parse(&bytes)?;
            match elf.header.e_machine(LE) {
                elf::EM_AMDGPU => (Kind::Amdgpu, Some(gpu::amd_target(&elf, label.as_deref()))),
                elf::EM_CUDA => (Kind::Cubin, Some(gpu::nvidia_target(&elf, label.as_deref()))),
                _ if label.is_none() => {
                    return Err(ReadError::Not("code for an AMD or NVIDIA GPU"));
                }
                other => {
                    return Err(ReadError::opaque(format!("ELF for machine {}", other.0), label));
                }
            }
        } else if let Some((_, form)) = INTERMEDIATE.iter().find(|(it, _)| bytes.starts_with(it)) {
            return Err(ReadError::opaque(*form, label));
        } else if ptx::is_ptx(&bytes) {
            bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
            (Kind::Ptx, None)
        } else if label.is_some() {
            return Err(ReadError::opaque("in an unknown form", label));
        } else {
            return Err(ReadError::Not("an ELF file, an offload bundle, a fatbin or PTX"));
        };
        let mut image = Self::new(kind, origin, bytes);
        image.contents.gpu =
            target.as_deref().and_then(|it| it.split(':').next()).map(str::to_owned);
        image.contents.target = target;
        Ok(image)
    }

    pub(crate) fn read_contents(&mut self, budget: &mut Budget) -> Result<(), ReadError> {
        let bytes = self.bytes()?;
        self.contents = match self.kind {
            Kind::Ptx => ptx::contents(&bytes),
            _ => Contents {
                gpu: self.contents.gpu.clone(),
                target: self.contents.target.clone(),
                ..Contents::of_elf(&Elf::parse(&bytes)?, self.bias.unwrap_or_default(), budget)?
            },
        };
        Ok(())
    }

    /// Lets go of the bytes, which are at `place`.
    pub(crate) fn leave_in(&mut self, file: &Arc<Store<File>>, place: Place) {
        self.bytes = Bytes::InFile(Arc::clone(file), place);
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, ReadError> {
        match &self.bytes {
            Bytes::Held(bytes) => Ok(Cow::Borrowed(bytes)),
            Bytes::InFile(file, place) => {
                // The sizes were within the limit when they were first read.
                let mut bytes = file.fetch(place, &mut Budget::new(u64::MAX))?;
                bytes.truncate(self.size);
                Ok(Cow::Owned(bytes))
            }
        }
    }

    /// It takes the file's addresses, without the bias.
    pub(crate) fn symbolizer(&self, budget: &mut Budget) -> Result<Symbolizer, ReadError> {
        Ok(Symbolizer::from_bytes(Elf::parse(&self.bytes()?)?.settled(budget.left())?))
    }

    pub fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Jit | Kind::Perf => "elf",
            Kind::Amdgpu => "hsaco",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
        }
    }
}
