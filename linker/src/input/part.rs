//! The kinds of file that a link is made of.

use std::sync::Arc;

use super::archive::Archive;
use super::blob::Blob;
use super::redirect::Redirects;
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

    /// The same file, with `redirects` applied to its objects.
    pub fn redirected(&self, redirects: &Arc<Redirects>) -> Self {
        match self {
            Self::Object(blob) => {
                let mut blob = blob.clone();
                blob.redirects = Some(Arc::clone(redirects));
                Self::Object(blob)
            }
            Self::Archive(archive) => Self::Archive(Arc::new(archive.redirected(redirects))),
            Self::Shared(_) => self.clone(),
        }
    }

    pub fn blob(&self) -> &Blob {
        match self {
            Self::Object(blob) => blob,
            Self::Archive(archive) => &archive.blob,
            Self::Shared(shared) => &shared.blob,
        }
    }
}
