//! Files to link, told apart by what is in them and never by their names.

mod archive;
mod identify;
mod script;
mod search;
mod shared;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, slice};

pub(crate) use archive::{Archive, MemberId};
pub(crate) use identify::{Format, Header, identify};
pub(crate) use search::runtime_archives;
pub(crate) use shared::Shared;

use crate::error::{Flaw, Result};
use crate::names::printable;

/// The most that is read from one file.
const FILE_LIMIT: u64 = 4 << 30;

/// An object file, a static archive, a shared library, or a linker script that lists such files.
///
/// Cloning is cheap, and one input can go into any number of links.
#[derive(Clone)]
pub struct Input(Contents);

#[derive(Clone)]
enum Contents {
    One(Part),
    Script(Arc<[Part]>),
}

/// One file, as the linker takes it.
#[derive(Clone)]
pub(crate) enum Part {
    Object(Blob),
    Archive(Arc<Archive>),
    Shared(Arc<Shared>),
}

impl Input {
    /// Reads the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(path.as_ref(), &[], 0)
    }

    /// An object or an archive that is already in memory. `name` is for messages.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        Self::recognise(Blob::new(name.as_bytes(), bytes), None, &[], 0)
    }

    /// Finds and reads what `cc -lNAME` would: in `folders` first, then where the system's C
    /// compiler looks. A shared library wins over an archive in the same folder, and a `name` that
    /// starts with `:` is a whole file name.
    pub fn library(name: &str, folders: &[PathBuf]) -> Result<Self> {
        // Every link has these. Listed, their members would be shared between modules.
        if matches!(name, "c" | "gcc") {
            return Ok(Self(Contents::Script(Arc::new([]))));
        }
        Self::open_in(&search::library(name, folders)?, folders, 0)
    }

    /// Whether this is one object file, which a link takes whole.
    pub fn is_object(&self) -> bool {
        matches!(self.0, Contents::One(Part::Object(_)))
    }

    pub(crate) fn parts(&self) -> &[Part] {
        match &self.0 {
            Contents::One(part) => slice::from_ref(part),
            Contents::Script(parts) => parts,
        }
    }

    /// `depth` counts the linker scripts that led here.
    fn open_in(path: &Path, folders: &[PathBuf], depth: usize) -> Result<Self> {
        Self::recognise(Blob::read(path)?, Some(path), folders, depth)
    }

    fn recognise(
        blob: Blob,
        path: Option<&Path>,
        folders: &[PathBuf],
        depth: usize,
    ) -> Result<Self> {
        let part = match (identify(blob.bytes()).map_err(|flaw| flaw.in_file(&blob))?, path) {
            (Format::Object, _) => Part::Object(blob),
            (Format::Archive, _) => Part::Archive(Arc::new(Archive::parse(blob, path)?)),
            (Format::Shared, Some(path)) => Part::Shared(Arc::new(Shared::parse(blob, path)?)),
            (Format::Shared, None) => return Err(Flaw::SharedInMemory.in_file(blob)),
            (Format::Text, Some(path)) => {
                let parts = script::load(&blob, path, folders, depth)?;
                return Ok(Self(Contents::Script(parts.into())));
            }
            (Format::Text, None) => return Err(Flaw::Unknown.in_file(blob)),
        };
        Ok(Self(Contents::One(part)))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.parts().iter().map(|part| &part.blob().name)).finish()
    }
}

impl Part {
    /// The object files among `parts`.
    pub(crate) fn objects<'a>(parts: &[&'a Self]) -> impl Iterator<Item = &'a Blob> {
        parts.iter().filter_map(|part| match part {
            Self::Object(file) => Some(file),
            _ => None,
        })
    }

    /// The shared libraries among `parts`.
    pub(crate) fn shared<'a>(parts: &[&'a Self]) -> impl Iterator<Item = &'a Shared> {
        parts.iter().filter_map(|part| match part {
            Self::Shared(library) => Some(&**library),
            _ => None,
        })
    }

    pub(crate) fn blob(&self) -> &Blob {
        match self {
            Self::Object(blob) => blob,
            Self::Archive(archive) => &archive.blob,
            Self::Shared(shared) => &shared.blob,
        }
    }
}

/// Bytes with a name: a file, or a member of an archive. It displays as that name.
#[derive(Clone)]
pub(crate) struct Blob {
    pub(crate) name: Arc<str>,
    storage: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Blob {
    fn new(name: &[u8], bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let range = 0..bytes.as_ref().len();
        Self { name: printable(name).into(), storage: Arc::new(bytes), range }
    }

    fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file = File::open(path).map_err(Flaw::Unreadable)?;
            let metadata = file.metadata().map_err(Flaw::Unreadable)?;
            // A pipe has no length until it ends, and a device may never end.
            let length = if metadata.is_file() { metadata.len() } else { FILE_LIMIT + 1 };
            let mut bytes = Vec::with_capacity(metadata.len().min(FILE_LIMIT) as usize);
            if metadata.len() <= FILE_LIMIT {
                file.take(length).read_to_end(&mut bytes).map_err(Flaw::Unreadable)?;
            }
            let fits = metadata.len().max(bytes.len() as u64) <= FILE_LIMIT;
            fits.then_some(bytes).ok_or(Flaw::TooLarge(FILE_LIMIT))
        };
        let name = path.as_os_str().as_encoded_bytes();
        Ok(Self::new(name, read().map_err(|flaw| flaw.in_file(printable(name)))?))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        (*self.storage).as_ref().get(self.range.clone()).unwrap_or_default()
    }
}

impl fmt::Display for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
