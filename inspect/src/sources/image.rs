//! An *image* is one unit of code with its symbols: the ELF file of a JIT entry, or a GPU code
//! object.

use std::borrow::Cow;
use std::fs::File;
use std::sync::Arc;

use jitscope_debug_object::Address;
use jitscope_debug_object::image::Image as Elf;
use jitscope_gpu::code_object::{self, Contents, Form, SourceMap, ptx};
use jitscope_gpu::container::{Place, Store};
use jitscope_gpu::input::{Budget, ReadError};
use serde::Serialize;

use super::origin::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Jit,
    /// Made from the records of perf files.
    Perf,
    /// Made from a JVM's code cache.
    Jvm,
    /// Made from unwind rules alone: those registered with libgcc, or those read from code.
    Unwind,
    Amdgpu,
    Cubin,
    Ptx,
}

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
        let (form, target) = code_object::identify(&mut bytes, label)?;
        let kind = match form {
            Form::Amdgpu => Kind::Amdgpu,
            Form::Cubin => Kind::Cubin,
            Form::Ptx => Kind::Ptx,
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
    pub(crate) fn source_map(&self, budget: &mut Budget) -> Result<SourceMap, ReadError> {
        Ok(SourceMap::new(Elf::parse(&self.bytes()?)?.to_linked(budget.left())?))
    }

    pub fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Jit | Kind::Perf | Kind::Jvm | Kind::Unwind => "elf",
            Kind::Amdgpu => "hsaco",
            Kind::Cubin => "cubin",
            Kind::Ptx => "ptx",
        }
    }
}
