//! An *image* is one unit of code with its symbols: the ELF file of a JIT entry, an AMDGPU code
//! object, a cubin, or PTX text.

mod disguise;
mod elf;
mod gpu;
mod settle;

use std::fmt;
use std::ops::Range;

use jitscope_debug_object::Symbolizer;
use serde::Serialize;

pub(crate) use self::disguise::disguise;
use super::container::Member;
use super::fault::{Budget, Fault};
use crate::ids::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Jit,
    Amdgpu,
    Cubin,
    Ptx,
}

/// Where an image was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "from", rename_all = "lowercase")]
pub(crate) enum Origin {
    Jit { file: String, descriptor: Address, entry: Address },
    Rocm { uri: String },
    Cuda { function: &'static str, address: Address },
    File { file: String, section: Option<&'static str> },
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jit { file, descriptor, entry } => {
                write!(out, "entry {entry} of descriptor {descriptor} in {file}")
            }
            Self::Rocm { uri } => out.write_str(uri),
            Self::Cuda { function, address } => write!(out, "{address} given to {function}"),
            Self::File { file, section: None } => out.write_str(file),
            Self::File { file, section: Some(section) } => write!(out, "{section} in {file}"),
        }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Function {
    /// Demangled.
    pub(crate) name: String,
    pub(crate) symbol: String,
    /// PTX has none.
    pub(crate) address: Option<Address>,
    pub(crate) size: u64,
    pub(crate) kernel: bool,
}

/// One level of source: a function, or a call that was inlined into it.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Frame {
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
    pub(crate) column: Option<u32>,
}

/// What an image holds. Addresses include its bias.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Contents {
    pub(crate) gpu: Option<String>,
    pub(crate) dwarf: bool,
    pub(crate) code: Vec<Range<Address>>,
    pub(crate) functions: Vec<Function>,
}

#[derive(Debug)]
pub(crate) struct Image {
    pub(crate) kind: Kind,
    pub(crate) origin: Origin,
    /// What was added to the file's addresses. `None` if it is not loaded, or nobody says where.
    pub(crate) bias: Option<Address>,
    pub(crate) bytes: Vec<u8>,
    pub(crate) contents: Contents,
}

impl Image {
    /// A JIT entry's addresses are final.
    pub(crate) fn jit(origin: Origin, bytes: Vec<u8>) -> Self {
        Self { kind: Kind::Jit, origin, bias: None, bytes, contents: Contents::default() }
    }

    pub(crate) fn gpu(
        origin: Origin,
        bias: Option<Address>,
        member: Member,
    ) -> Result<Self, Fault> {
        let (kind, bytes) = match member {
            Member::Elf(bytes) => (gpu::kind(elf::Elf::parse(&bytes)?.header)?, bytes),
            Member::Ptx(mut text) => {
                text.truncate(text.iter().position(|&byte| byte == 0).unwrap_or(text.len()));
                (Kind::Ptx, text)
            }
        };
        Ok(Self { kind, origin, bias, bytes, contents: Contents::default() })
    }

    pub(crate) fn read_contents(&mut self, budget: &mut Budget) -> Result<(), Fault> {
        self.contents = match self.kind {
            Kind::Ptx => gpu::ptx_contents(&self.bytes),
            _ => elf::Elf::parse(&self.bytes)?.contents(self.bias.unwrap_or_default(), budget)?,
        };
        Ok(())
    }

    pub(crate) fn covers(&self, address: Address) -> bool {
        self.contents.code.iter().any(|range| range.contains(&address))
    }

    pub(crate) fn function_at(&self, address: Address) -> Option<&Function> {
        self.contents.functions.iter().rfind(|function| {
            let offset = function.address.and_then(|start| address.0.checked_sub(start.0));
            offset.is_some_and(|offset| offset < function.size.max(1))
        })
    }

    /// The source of the instruction at `address`, innermost inlined call first.
    pub(crate) fn frames(
        &self,
        address: Address,
        budget: &mut Budget,
    ) -> Result<Vec<Frame>, Fault> {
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

    pub(crate) fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Jit => "elf",
            Kind::Amdgpu => "hsaco",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
        }
    }
}
