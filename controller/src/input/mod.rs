//! Files to link, told apart by what is in them and never by their names.

mod file;
mod script;
mod search;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, slice};

use jitscope_linker::error::FileDefect;
use jitscope_linker::input::{Archive, Blob, Format, Part, SharedObject, identify};
use once_cell::sync::Lazy;

use crate::error::Result;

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

    /// The same code with each archive taken apart into its objects, which a link then takes
    /// whole, as with ld's `--whole-archive`.
    pub fn members(&self) -> Result<Vec<Self>> {
        let mut members = Vec::new();
        for part in self.parts() {
            let Part::Archive(archive) = part else {
                members.push(Self(Contents::One(part.clone())));
                continue;
            };
            for member in archive.members() {
                members.push(Self::recognise(member?.clone(), None, &[], 0)?);
            }
        }
        Ok(members)
    }

    pub(crate) fn parts(&self) -> &[Part] {
        match &self.0 {
            Contents::One(part) => slice::from_ref(part),
            Contents::Script(parts) => parts,
        }
    }

    /// `depth` counts the linker scripts that led here.
    fn open_in(path: &Path, folders: &[PathBuf], depth: usize) -> Result<Self> {
        Self::recognise(file::read(path)?, Some(path), folders, depth)
    }

    fn recognise(
        blob: Blob,
        path: Option<&Path>,
        folders: &[PathBuf],
        depth: usize,
    ) -> Result<Self> {
        let part = match (identify(blob.bytes()).map_err(|defect| defect.in_file(&blob))?, path) {
            (Format::Object(_), _) => Part::Object(blob),
            (Format::Archive, _) => {
                let folder = path.and_then(Path::parent).map(Path::to_owned).unwrap_or_default();
                let fetch =
                    move |member: &[u8]| file::read(&folder.join(OsStr::from_bytes(member)));
                Part::Archive(Arc::new(Archive::parse(blob, Box::new(fetch))?))
            }
            (Format::Shared, Some(path)) => {
                let unreadable = |error| FileDefect::Unreadable(error).in_file(&blob);
                let path = path::absolute(path).map_err(unreadable)?;
                Part::Shared(Arc::new(SharedObject::parse(blob, path)?))
            }
            (Format::Shared, None) => return Err(FileDefect::SharedInMemory.in_file(blob).into()),
            (Format::Text, Some(path)) => {
                let mut parts = Vec::new();
                for file in script::files(&blob, path, folders, depth)? {
                    parts.extend_from_slice(Self::open_in(&file, folders, depth + 1)?.parts());
                }
                return Ok(Self(Contents::Script(parts.into())));
            }
            (Format::Text, None) => return Err(FileDefect::Unknown.in_file(blob).into()),
        };
        Ok(Self(Contents::One(part)))
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.parts().iter().map(|part| &part.blob().name)).finish()
    }
}

/// The archives that a native link adds unasked: the compiler's helpers, and the few functions
/// such as `atexit` that libc wants a copy of in each module. A machine with no compiler has none,
/// and then their symbols are undefined like any other.
pub(crate) fn runtime_archives() -> &'static [Part] {
    static ARCHIVES: Lazy<Vec<Part>> = Lazy::new(|| {
        let paths =
            ["libgcc.a", "libc_nonshared.a"].into_iter().filter_map(|name| search::file(name, &[]));
        let open = |path| Input::open(path).inspect_err(|error| tracing::warn!(%error)).ok();
        paths.filter_map(open).flat_map(|input| input.parts().to_vec()).collect()
    });
    &ARCHIVES
}
