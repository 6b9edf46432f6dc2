//! The files and libraries on the command line, in the order in which they stand there.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use jitscope::Input;

use super::compile::{self, Language};
use super::mapped;

/// As many small files as are worth a thread.
const MANY: usize = 256;

enum Item {
    File(PathBuf),
    Library(String),
}

/// Which of an archive and a shared library comes first matters, so clap's own lists will not do.
pub(super) struct Inputs {
    items: Vec<Item>,
    folders: Vec<PathBuf>,
}

impl clap::Args for Inputs {
    fn augment_args(command: clap::Command) -> clap::Command {
        let list = |id, name| Arg::new(id).value_name(name).action(ArgAction::Append);
        command.args([
            list("files", "INPUT").required(true).value_parser(value_parser!(PathBuf)).help(
                "A .o, .a or .so file, an @response-file, or a .c, .cc or .cpp file to compile \
                 with $CC or $CXX and -g",
            ),
            list("libraries", "NAME").short('l').help("A library, found as cc finds it"),
            list("folders", "DIR")
                .short('L')
                .value_parser(value_parser!(PathBuf))
                .help("A folder to search for libraries first"),
        ])
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inputs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |id| matches.indices_of(id).into_iter().flatten();
        let paths = |id| matches.get_many::<PathBuf>(id).into_iter().flatten().cloned();
        let names = matches.get_many::<String>("libraries").into_iter().flatten().cloned();
        let files = positions("files").zip(paths("files").map(Item::File));
        let mut items: Vec<_> =
            files.chain(positions("libraries").zip(names.map(Item::Library))).collect();
        items.sort_by_key(|(position, _)| *position);
        let items = items.into_iter().map(|(_, item)| item).collect();
        Ok(Self { items, folders: paths("folders").collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|inputs| *self = inputs)
    }
}

impl Inputs {
    fn files(&self) -> impl Iterator<Item = &Path> {
        self.items.iter().filter_map(|item| match item {
            Item::File(path) => Some(path.as_path()),
            Item::Library(_) => None,
        })
    }

    /// The program's `argv[0]`: the first file, less its extension.
    pub(super) fn program_name(&self) -> OsString {
        self.files().next().map(|path| path.with_extension("").into()).unwrap_or_default()
    }

    /// Compiles, finds and reads everything. A `lazy` link goes on while the program runs, when
    /// the files may be rebuilt, so it maps none.
    pub(super) fn open(mut self, lazy: bool) -> anyhow::Result<Vec<Input>> {
        if self.files().any(|path| Language::of(path) == Some(Language::Cpp)) {
            self.items.extend(compile::cpp_libraries()?.map(|name| Item::Library(name.into())));
        }
        if self.items.iter().any(|item| matches!(item, Item::Library(_))) {
            self.folders.extend(compile::chosen_compiler_folders());
        }
        // A thread pays for itself on a second compiler, or on a few hundred small files.
        let sources = self.files().filter(|path| Language::of(path).is_some()).count();
        let worthwhile = sources.max(self.items.len() / MANY);
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        let threads = if worthwhile > 1 { worthwhile.min(cores()) } else { 1 };

        let open_all = |items: &[Item]| -> anyhow::Result<Vec<Input>> {
            items.iter().map(|item| self.open_one(item, lazy)).collect()
        };
        let mut shares = self.items.chunks(self.items.len().div_ceil(threads));
        thread::scope(|scope| {
            let first = shares.next().unwrap_or_default();
            let others: Vec<_> = shares.map(|share| scope.spawn(|| open_all(share))).collect();
            let mut inputs = open_all(first)?;
            for other in others {
                inputs
                    .extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(inputs)
        })
    }

    fn open_one(&self, item: &Item, lazy: bool) -> anyhow::Result<Input> {
        // Asking each of these for its size would cost more than mapping a few would save.
        let is_one_of_many =
            |path: &Path| self.items.len() > MANY && path.extension() == Some("o".as_ref());
        Ok(match item {
            Item::Library(name) => Input::library(name, &self.folders)?,
            Item::File(path) => match Language::of(path) {
                Some(language) => compile::compile(path, language)?,
                None if lazy || is_one_of_many(path) => Input::open(path)?,
                None => mapped::open(path).map_or_else(|| Input::open(path), Ok)?,
            },
        })
    }
}
