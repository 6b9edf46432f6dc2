//! Where code was found.

use std::fmt;
use std::fs::File;
use std::sync::Arc;

use jitscope_debug_object::Address;
use jitscope_gpu::container::{Span, Store};
use jitscope_gpu::input::ReadError;
use serde::Serialize;

/// Where an image was found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "from", rename_all = "lowercase")]
pub enum Origin {
    Jit { file: String, descriptor: Address, entry: Address },
    Rocm { uri: String },
    Cuda { function: &'static str, address: Address },
    Perf { files: Vec<String> },
    Hotspot { file: String },
    Libgcc { files: Vec<String> },
    Code { file: String },
    File { file: String, section: Option<String> },
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Jit { file, descriptor, entry } => {
                write!(out, "entry {entry} of descriptor {descriptor} in {file}")
            }
            Self::Perf { files } => out.write_str(&files.join(" and ")),
            Self::Hotspot { file } => write!(out, "the code cache of {file}"),
            Self::Libgcc { files } => write!(out, "__register_frame in {}", files.join(" and ")),
            Self::Code { file } => write!(out, "the code that {file} has compiled"),
            Self::Rocm { uri } => out.write_str(uri),
            Self::Cuda { function, address } => write!(out, "{address} given to {function}"),
            Self::File { file, section: None } => out.write_str(file),
            Self::File { file, section: Some(section) } => write!(out, "{section} in {file}"),
        }
    }
}

/// GPU code as a runtime or a file holds it: one image, or a container of them.
pub struct Source {
    pub origin: Origin,
    /// What the runtime added to the image's addresses, if it says.
    pub bias: Option<Address>,
    pub bytes: Result<Stored, ReadError>,
}

pub enum Stored {
    Copied(Vec<u8>),
    /// It is read only when it is needed.
    InFile(Arc<Store<File>>, Span),
}

impl Stored {
    pub fn size(&self) -> u64 {
        match self {
            Self::Copied(bytes) => bytes.len() as u64,
            Self::InFile(_, span) => span.end - span.start,
        }
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Copied(ours), Self::Copied(theirs)) => ours == theirs,
            (Self::InFile(file, span), Self::InFile(other, its_span)) => {
                Arc::ptr_eq(file, other) && span == its_span
            }
            _ => false,
        }
    }
}
