//! A folder for one test's files.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use crate::{Run, tool};

/// A temporary folder, removed on drop.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    #[expect(clippy::new_without_default, reason = "it makes a folder")]
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("jitscope-test-").tempdir().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Runs `compiler SOURCES FLAGS -o output` in this folder and returns the output's path.
    #[track_caller]
    pub fn build(
        &self,
        compiler: &str,
        sources: &[impl AsRef<OsStr>],
        flags: &[&str],
        output: &str,
    ) -> PathBuf {
        let path = self.path(output);
        let mut command = tool(compiler);
        command.current_dir(self.root()).args(sources).args(flags).arg("-o").arg(&path);
        command.run().success();
        path
    }
}
