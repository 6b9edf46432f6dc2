//! Files to link: finding them, and telling them apart.

mod contents;
mod file;
pub mod ld;
mod platform;
mod runtime;
mod script;
mod search;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contents::Contents;
use jitscope_linker::input::{Blob, Part};
pub use platform::Platform;
use script::IncludeStack;

use crate::error::Result;

/// An object file, a static archive, a shared library, or a linker script that lists such files.
///
/// Cloning is cheap, and one input can go into any number of links.
#[derive(Clone)]
pub struct Input(Contents);

impl Input {
    /// Reads the file at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_for(Platform::host(), path)
    }

    /// As [`open`](Self::open). What a linker script names is found for `platform`.
    pub fn open_for(platform: Platform, path: impl AsRef<Path>) -> Result<Self> {
        Contents::open(&|| platform.search(), path.as_ref(), &[], &mut IncludeStack::default())
            .map(Self)
    }

    /// An object or an archive that is already in memory. `name` is for messages.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Self> {
        file::check_size(bytes.as_ref().len() as u64).map_err(|defect| defect.in_file(name))?;
        Contents::in_memory(Blob::new(name.as_bytes(), bytes)).map(Self)
    }

    /// Finds and reads what `cc -lNAME` would: in `folders` first, then where the system's C
    /// compiler looks. A shared library wins over an archive in the same folder, and a `name` that
    /// starts with `:` is a whole file name.
    pub fn library(name: &str, folders: &[PathBuf]) -> Result<Self> {
        Self::library_for(Platform::host(), name, folders)
    }

    /// As [`library`](Self::library), where a compiler for `platform` looks. An executor on another
    /// kind of machine needs this, with its [session's](crate::Session::platform).
    pub fn library_for(platform: Platform, name: &str, folders: &[PathBuf]) -> Result<Self> {
        // Every link has these. Listed, their members would be shared between modules.
        if matches!(name, "c" | "gcc") {
            return Ok(Self(Contents::Script(Arc::new([]))));
        }
        let search = platform.search();
        let path = search.library(name, folders)?;
        Contents::open(&|| search, &path, folders, &mut IncludeStack::default()).map(Self)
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
                members.push(Self(Contents::in_memory(member?.clone())?));
            }
        }
        Ok(members)
    }

    pub(crate) fn parts(&self) -> &[Part] {
        self.0.parts()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.parts().iter().map(|part| &part.blob().name)).finish()
    }
}
