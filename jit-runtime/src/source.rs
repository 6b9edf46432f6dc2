//! Source code that exists only in memory.
//!
//! DWARF has an extension for embedding text, but gdb does not read it. Every debugger and profiler
//! reads files, so the text goes into one, in a private folder that lets it keep its name.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, system};

/// A temporary file that lets debuggers show source text which is held in memory.
///
/// Pass it to [`Function::file`](crate::Function::file), and keep it as long as that code is
/// registered. Dropping it removes the file.
#[derive(Debug)]
pub struct SourceText {
    path: PathBuf,
    /// A forked child must leave the file to its parent.
    process: u32,
}

impl SourceText {
    /// Writes `text` under `$TMPDIR`. `name` is what users will type, as in `break NAME:3`.
    ///
    /// # Errors
    /// If `name` is not a plain file name, or the file cannot be written.
    pub fn new(name: &str, text: impl AsRef<[u8]>) -> Result<Self, Error> {
        if Path::new(name).file_name().is_none_or(|file| file != name) {
            let cause = io::Error::new(io::ErrorKind::InvalidInput, "it is not a plain file name");
            return Err(Error::file(name)(cause));
        }
        let process = std::process::id();
        let unique = format!("jitscope-source-{process}-{:016x}", RandomState::new().hash_one(()));
        let folder = std::env::temp_dir().join(unique);
        let folder = std::path::absolute(&folder).map_err(Error::file(&folder))?;
        system::create_private_folder(&folder).map_err(Error::file(&folder))?;
        let source = Self { path: folder.join(name), process };
        fs::write(&source.path, text).map_err(Error::file(&source.path))?;
        Ok(source)
    }
}

impl AsRef<Path> for SourceText {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Drop for SourceText {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // A cleaner of /tmp may have been first.
            let _ = fs::remove_file(&self.path);
            let _ = self.path.parent().map(fs::remove_dir);
        }
    }
}
