//! An *image* is one unit of code with its symbols: the ELF file of a JIT entry, an AMDGPU code
//! object, a cubin, or PTX text.

mod contents;
mod disguise;
mod gpu;

use jitscope_debug_object::Symbolizer;
use jitscope_debug_object::image::Image as Elf;

pub use self::contents::{Contents, Function, Kind};
pub use self::disguise::disguise;
use crate::budget::Budget;
use crate::container::Member;
use crate::ids::Address;
use crate::origin::Origin;
use crate::read_error::ReadError;

#[derive(Debug)]
pub struct Image {
    pub kind: Kind,
    pub origin: Origin,
    /// What was added to the file's addresses. `None` if it is not loaded, or nobody says where.
    pub bias: Option<Address>,
    pub bytes: Vec<u8>,
    pub contents: Contents,
}

impl Image {
    /// A JIT entry's addresses are final.
    pub fn jit(origin: Origin, bytes: Vec<u8>) -> Self {
        Self { kind: Kind::Jit, origin, bias: None, bytes, contents: Contents::default() }
    }

    pub fn gpu(origin: Origin, bias: Option<Address>, member: Member) -> Result<Self, ReadError> {
        let (kind, bytes) = match member {
            Member::Elf(bytes) => (gpu::kind(Elf::parse(&bytes)?.header)?, bytes),
            Member::Ptx(mut text) => {
                text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
                (Kind::Ptx, text)
            }
        };
        Ok(Self { kind, origin, bias, bytes, contents: Contents::default() })
    }

    pub fn read_contents(&mut self, budget: &mut Budget) -> Result<(), ReadError> {
        self.contents = match self.kind {
            Kind::Ptx => gpu::ptx_contents(&self.bytes),
            _ => {
                let elf = Elf::parse(&self.bytes)?;
                let contents = Contents::of_elf(&elf, self.bias.unwrap_or_default(), budget)?;
                Contents { gpu: gpu::model(elf.header), ..contents }
            }
        };
        Ok(())
    }

    /// It takes the file's addresses, without the bias.
    pub(crate) fn symbolizer(&self, budget: &mut Budget) -> Result<Symbolizer, ReadError> {
        Ok(Symbolizer::from_bytes(Elf::parse(&self.bytes)?.settled(budget.left())?))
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
