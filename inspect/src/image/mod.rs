//! An *image* is one unit of code with its symbols: the ELF file of a JIT entry, an AMDGPU code
//! object, a cubin, or PTX text.

mod disguise;
mod elf;
mod gpu;
mod settle;

use std::ops::Range;

use jitscope_debug_object::Symbolizer;
use serde::Serialize;

pub use self::disguise::disguise;
use crate::budget::Budget;
use crate::container::Member;
use crate::ids::Address;
use crate::origin::Origin;
use crate::read_error::ReadError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Jit,
    Amdgpu,
    Cubin,
    Ptx,
}

#[derive(Debug, Serialize)]
pub struct Function {
    /// Demangled.
    pub name: String,
    pub symbol: String,
    /// PTX has none.
    pub address: Option<Address>,
    pub size: u64,
    pub kernel: bool,
}

/// One level of source: a function, or a call that was inlined into it.
#[derive(Debug, Default, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// What an image holds. Addresses include its bias.
#[derive(Debug, Default, Serialize)]
pub struct Contents {
    pub gpu: Option<String>,
    pub dwarf: bool,
    pub code: Vec<Range<Address>>,
    pub functions: Vec<Function>,
}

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
            Member::Elf(bytes) => (gpu::kind(elf::Elf::parse(&bytes)?.header)?, bytes),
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
            _ => elf::Elf::parse(&self.bytes)?.contents(self.bias.unwrap_or_default(), budget)?,
        };
        Ok(())
    }

    pub fn covers(&self, address: Address) -> bool {
        self.contents.code.iter().any(|range| range.contains(&address))
    }

    pub fn function_at(&self, address: Address) -> Option<&Function> {
        self.contents.functions.iter().rfind(|function| {
            let offset = function.address.and_then(|start| address.0.checked_sub(start.0));
            offset.is_some_and(|offset| offset < function.size.max(1))
        })
    }

    /// The source of the instruction at `address`, innermost inlined call first.
    pub fn frames(&self, address: Address, budget: &mut Budget) -> Result<Vec<Frame>, ReadError> {
        let in_file = address.0.wrapping_sub(self.bias.unwrap_or_default().0);
        let symbolizer = Symbolizer::from_bytes(settle::settle(&self.bytes, budget)?);
        let frames = symbolizer.frames(jitscope_debug_object::Address(in_file)).into_iter();
        let convert = |jitscope_debug_object::Frame { function, file, line, column, .. }| Frame {
            function,
            file,
            line,
            column,
        };
        Ok(frames.map(convert).collect())
    }

    pub fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Jit => "elf",
            Kind::Amdgpu => "hsaco",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
        }
    }
}
