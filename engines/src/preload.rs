//! A script of ours that an engine loads before the program.
//!
//! It is kept in the user's cache, since a program that outlives jitscope loads it again in each worker.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use tempfile::NamedTempFile;

pub(crate) struct Preload {
    /// What comes before the path.
    pub(crate) option: &'static str,
    pub(crate) name: &'static str,
    pub(crate) text: &'static str,
}

impl Preload {
    pub(crate) fn write_to_cache(&self) -> io::Result<PathBuf> {
        let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let usual = || Some(env::home_dir()?.join(".cache"));
        let cache = chosen.filter(|path| path.is_absolute()).or_else(usual);
        self.write_to(&cache.ok_or(io::ErrorKind::NotFound)?.join("jitscope"))
    }

    pub(crate) fn write_to(&self, folder: &Path) -> io::Result<PathBuf> {
        let path = folder.join(self.name);
        if fs::read(&path).ok().as_deref() != Some(self.text.as_bytes()) {
            fs::create_dir_all(folder)?;
            // Another engine may be reading it.
            let mut file = NamedTempFile::new_in(folder)?;
            file.write_all(self.text.as_bytes())?;
            file.persist(&path)?;
        }
        Ok(path)
    }
}
