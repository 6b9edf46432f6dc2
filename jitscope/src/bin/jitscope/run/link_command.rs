//! What a cc command line asks for, before any file is opened.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use jitscope::Platform;
use jitscope_controller::ld::Redirects;

use super::compile::{Compiler, Language};
use super::reexec::ReexecState;

#[derive(Default)]
pub(crate) struct LinkCommand {
    /// In the order of the command line, which decides between two definitions.
    pub(super) items: Vec<Item>,
    /// `-L`.
    pub(super) folders: Vec<PathBuf>,
    pub(super) sysroot: Option<PathBuf>,
    /// The executor's, with that sysroot, once it is known.
    pub(super) platform: Platform,
    /// What was on standard input, if that is a source.
    pub(super) piped_source: Option<File>,
    pub(super) compiler_flags: Vec<OsString>,
    /// `-static-libstdc++`.
    pub(super) static_cpp_library: bool,
    pub(super) settings: Settings,
    pub(super) reexec: ReexecState,
}

/// What linker flags ask of the program as a whole.
#[derive(Clone, Default)]
pub(super) struct Settings {
    /// `-u` and the entry: names to take from archives though nothing refers to them.
    pub(super) required: Vec<String>,
    /// `--wrap` and `--defsym`.
    pub(super) redirects: Redirects,
    /// `-rpath`, with `$ORIGIN` as it was typed.
    pub(super) run_paths: Vec<PathBuf>,
    /// `-z execstack` or `-z noexecstack`. With neither, it is for the objects to say.
    pub(super) executable_stack: Option<bool>,
}

pub(super) struct Item {
    pub(super) origin: Origin,
    pub(super) mode: Mode,
}

pub(super) enum Origin {
    /// `dialect` is the word after `-x`.
    Source {
        path: PathBuf,
        language: Language,
        dialect: Option<OsString>,
    },
    File(PathBuf),
    Library(String),
}

/// The linker flags that hold from where they stand.
#[derive(Clone, Copy, Default)]
pub(super) struct Mode {
    pub(super) whole_archive: bool,
    /// `-Bstatic`.
    pub(super) archives_only: bool,
    pub(super) as_needed: bool,
}

impl LinkCommand {
    /// The program's `argv[0]`: the first file, less its extension.
    pub(super) fn program_name(&self) -> Option<OsString> {
        self.items.iter().find_map(|item| match &item.origin {
            Origin::Source { path, .. } | Origin::File(path) => {
                Some(path.with_extension("").into())
            }
            Origin::Library(_) => None,
        })
    }

    /// Reads the source `-` now, before an executor is given standard input.
    pub(super) fn take_piped_source(&mut self) -> io::Result<()> {
        let is_piped =
            |it: &Item| matches!(&it.origin, Origin::Source { path, .. } if path == Path::new("-"));
        if self.items.iter().any(is_piped) {
            let copy = self.piped_source.insert(tempfile::tempfile()?);
            io::copy(&mut io::stdin(), copy)?;
            copy.rewind()?;
        }
        Ok(())
    }

    pub(super) fn compiler(&self, language: Language) -> anyhow::Result<Compiler> {
        Compiler::new(language, self.platform, &self.compiler_flags)
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = Language> {
        self.items.iter().filter_map(|item| match item.origin {
            Origin::Source { language, .. } => Some(language),
            _ => None,
        })
    }
}

impl Settings {
    /// The program is no file, so `$ORIGIN` is taken to be the `folder` of its first input.
    pub(super) fn locate_run_paths(&mut self, folder: &Path) {
        let paths = self.run_paths.iter().flat_map(env::split_paths);
        let locate = |path: PathBuf| {
            let rest =
                ["$ORIGIN", "${ORIGIN}"].into_iter().find_map(|it| path.strip_prefix(it).ok());
            rest.map(|rest| folder.join(rest)).unwrap_or(path)
        };
        self.run_paths = paths.map(locate).collect();
    }
}
