//! An archive that every link may take from, and few do. Reading all of libgcc.a would be a quarter
//! of a small program's time, so its index is asked first.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use foldhash::HashSet;
use jitscope_linker::input::{Archive, Part};
use once_cell::sync::OnceCell;

use super::contents::Contents;
use super::script::IncludeStack;
use super::search::Search;

/// Some times the size of libgcc's index.
const HEAD_SIZE: u64 = 96 << 10;

pub(super) struct RuntimeArchive {
    path: PathBuf,
    /// `None` if the start of the file does not tell.
    names: Option<HashSet<Box<[u8]>>>,
    contents: OnceCell<Option<Contents>>,
}

impl RuntimeArchive {
    pub(super) fn new(path: PathBuf) -> Self {
        let mut head = Vec::with_capacity(HEAD_SIZE as usize);
        let read = File::open(&path).and_then(|file| file.take(HEAD_SIZE).read_to_end(&mut head));
        let names = read.ok().and_then(|_| Archive::indexed_names(&head));
        Self { path, names, contents: OnceCell::new() }
    }

    pub(super) fn may_define(&self, any_of: &[&[u8]]) -> bool {
        self.names.as_ref().is_none_or(|names| any_of.iter().any(|&name| names.contains(name)))
    }

    pub(super) fn parts(&self, search: &Search) -> &[Part] {
        let contents = self.contents.get_or_init(|| {
            let contents =
                Contents::open(&|| search, &self.path, &[], &mut IncludeStack::default());
            contents.inspect_err(|error| tracing::warn!(%error)).ok()
        });
        contents.as_ref().map_or(&[], Contents::parts)
    }
}
