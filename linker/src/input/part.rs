//! The kinds of file that a link is made of.

use std::sync::Arc;

use super::archive::Archive;
use super::blob::Blob;
use super::shared::SharedObject;

/// One file, as the linker takes it.
#[derive(Clone)]
pub enum Part {
    Object(Blob),
    Archive(Arc<Archive>),
    Shared(Arc<SharedObject>),
}

impl Part {
    /// The object files among `parts`.
    pub fn objects<'a>(parts: &[&'a Self]) -> impl Iterator<Item = &'a Blob> {
        parts.iter().filter_map(|part| match part {
            Self::Object(file) => Some(file),
            _ => None,
        })
    }

    /// The shared libraries among `parts`.
    pub fn shared<'a>(parts: &[&'a Self]) -> impl Iterator<Item = &'a SharedObject> {
        parts.iter().filter_map(|part| match part {
            Self::Shared(library) => Some(&**library),
            _ => None,
        })
    }

    pub fn blob(&self) -> &Blob {
        match self {
            Self::Object(blob) => blob,
            Self::Archive(archive) => &archive.blob,
            Self::Shared(shared) => &shared.blob,
        }
    }
}
