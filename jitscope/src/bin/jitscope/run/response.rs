//! Response files: `@FILE` stands for the words in FILE, options included.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::words::{check_count, decode, split};
use crate::bounded;

/// These two are for all files together, each counted as often as it is named.
const BYTE_LIMIT: u64 = 64 << 20;
const FILE_LIMIT: usize = 10_000;

const DEPTH_LIMIT: usize = 64;

/// Expands the command line of `jitscope run`, up to the program's own arguments.
pub(super) fn expand(words: Vec<OsString>) -> anyhow::Result<Vec<OsString>> {
    let mut expansion = Expansion::default();
    expansion.add(words)?;
    Ok(expansion.words)
}

#[derive(Default)]
struct Expansion {
    words: Vec<OsString>,
    /// The files being read, outermost first.
    open: Vec<PathBuf>,
    /// Whether `--` has been seen.
    verbatim: bool,
    bytes_read: u64,
    files_read: usize,
}

impl Expansion {
    fn add(&mut self, words: Vec<OsString>) -> anyhow::Result<()> {
        for word in words {
            match word.as_bytes().strip_prefix(b"@").filter(|_| !self.verbatim) {
                Some(path) => {
                    let path = Path::new(OsStr::from_bytes(path));
                    self.include(path).with_context(|| format!("@{}", path.display()))?;
                }
                None => {
                    self.verbatim |= word == "--";
                    self.words.push(word);
                    check_count(self.words.len())?;
                }
            }
        }
        Ok(())
    }

    fn include(&mut self, path: &Path) -> anyhow::Result<()> {
        ensure!(self.open.len() < DEPTH_LIMIT, "over the limit of {DEPTH_LIMIT} nested files");
        ensure!(self.files_read < FILE_LIMIT, "over the limit of {FILE_LIMIT} response files");
        let bytes = bounded::read(path, BYTE_LIMIT - self.bytes_read)?.with_context(|| {
            format!("over the limit of {} MiB for response files", BYTE_LIMIT >> 20)
        })?;
        self.files_read += 1;
        self.bytes_read += bytes.len() as u64;
        let text = decode(bytes)?;
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        ensure!(!self.open.contains(&identity), "the response file includes itself");
        self.open.push(identity);
        self.add(split(&text)?)?;
        self.open.pop();
        Ok(())
    }
}
