//! From the files and libraries that a command line names to the inputs of a link.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jitscope::{Input, Platform};
use jitscope_controller::ld;

use super::compile::Language;
use super::link_command::{Item, LinkCommand, Mode, Origin, Settings};
use super::reexec::ReexecState;
use super::{heap, mapped, parallel, runtimes};

/// As many small files as are worth a thread.
const MANY: usize = 256;

/// All that a native link would be given, less the C library and its start-up code.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) inputs: Vec<Source>,
    pub(super) settings: Settings,
    pub(super) platform: Platform,
    pub(super) reexec: ReexecState,
    /// How long it took to compile and read.
    pub(super) reading: Duration,
}

/// How the inputs will be linked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Schedule {
    AtOnce,
    /// Many small objects are let go of until their turn comes, so that they never all take memory.
    InBatches(NonZeroUsize),
    /// This goes on while the program runs, when the files may be rebuilt, so none is mapped.
    Lazily,
}

#[derive(Clone)]
pub(super) enum Source {
    Held(Input),
    /// An object that is read again when its turn comes.
    Object(Arc<Path>),
}

impl Source {
    pub(super) fn is_object(&self) -> bool {
        match self {
            Self::Held(input) => input.is_object(),
            Self::Object(_) => true,
        }
    }

    pub(super) fn read(self) -> Result<Input, jitscope::Error> {
        match self {
            Self::Held(input) => Ok(input),
            Self::Object(path) => Input::open(path),
        }
    }
}

/// Compiles, finds and reads everything, for an executor on `platform`.
pub(super) fn open(
    mut command: LinkCommand,
    platform: Platform,
    schedule: Schedule,
) -> anyhow::Result<Program> {
    let start = Instant::now();
    command.platform = command.sysroot.iter().try_fold(platform, Platform::with_sysroot)?;
    add_implied(&mut command)?;

    let unrepeatable = Mutex::new(HashMap::new());
    let redirects = &command.settings.redirects;
    let redirects = (!redirects.is_empty()).then(|| Arc::new(redirects.clone()));
    let is_batched = matches!(schedule, Schedule::InBatches(_));
    let open_item = |index, item: &Item, sources: &mut Vec<_>| {
        let known = command.reexec.inputs.get(&index).cloned();
        let input =
            known.map_or_else(|| open_one(&command, item, schedule == Schedule::Lazily), Ok)?;
        if !is_repeatable(&command, item) {
            let mut unrepeatable = unrepeatable.lock().unwrap_or_else(PoisonError::into_inner);
            unrepeatable.insert(index, input.clone());
        }
        let input = redirects.as_ref().map(|it| ld::redirect(&input, it)).unwrap_or(input);
        let can_wait = is_batched && redirects.is_none() && input.is_object();
        let marked = |input| (Source::Held(input), item.mode.as_needed);
        match &item.origin {
            Origin::File(path) if can_wait && is_one_of_many(&command, path) && path.is_file() => {
                sources.push((Source::Object(path.as_path().into()), false));
            }
            _ if item.mode.whole_archive => {
                sources.extend(input.members()?.into_iter().map(marked))
            }
            _ => sources.push(marked(input)),
        }
        Ok(())
    };
    // A thread pays for itself on a second compiler, or on a few hundred small files.
    let threads = command.sources().count().max(command.items.len() / MANY);
    let holds_many = command.items.len() > MANY && !is_batched;
    let prepare: fn() = if holds_many { heap::grow_for_helper } else { || () };
    let sources = parallel::collect(&command.items, threads, prepare, open_item)?;

    let inputs = match sources.iter().any(|(it, as_needed)| *as_needed && !it.is_object()) {
        true => {
            let read = |(source, as_needed): (Source, _)| source.read().map(|it| (it, as_needed));
            let inputs = sources.into_iter().map(read).collect::<Result<_, _>>()?;
            let needed = ld::drop_unneeded(command.platform, inputs, &command.settings.required)?;
            needed.into_iter().map(Source::Held).collect()
        }
        false => sources.into_iter().map(|(source, _)| source).collect(),
    };
    let LinkCommand { settings, platform, .. } = command;
    let unrepeatable = unrepeatable.into_inner().unwrap_or_else(PoisonError::into_inner);
    let reexec = ReexecState { inputs: unrepeatable, ..command.reexec };
    Ok(Program { inputs, reexec, settings, platform, reading: start.elapsed() })
}

/// Adds the libraries and folders that the compiler would.
fn add_implied(command: &mut LinkCommand) -> anyhow::Result<()> {
    let has_cpp = command.sources().any(|language| language == Language::Cpp);
    let only_cpp_is_chosen = command.sources().next().is_none()
        && Language::Cpp.has_chosen_compiler()
        && !Language::C.has_chosen_compiler();
    let language = if has_cpp || only_cpp_is_chosen { Language::Cpp } else { Language::C };
    let driver = command.compiler(language)?;
    if has_cpp {
        let library = |name: &str, archives_only| Item {
            origin: Origin::Library(name.into()),
            mode: Mode { archives_only, ..Mode::default() },
        };
        let cpp = library(driver.cpp_library(), command.static_cpp_library);
        command.items.extend([cpp, library("m", false)]);
    }
    runtimes::add(command, &driver)?;
    // The default compiler's folders are known without asking.
    if command.items.iter().any(|item| matches!(item.origin, Origin::Library(_))) {
        let chosen = [Language::Cpp, Language::C].into_iter().filter(|it| it.has_chosen_compiler());
        let mut answers =
            chosen.filter_map(|it| command.compiler(it).ok()?.folders(command.platform));
        let folders = answers.next().unwrap_or_default();
        command.folders.extend(folders);
    }
    Ok(())
}

/// Whether `item` is cheap to open again, and gives the same bytes.
fn is_repeatable(command: &LinkCommand, item: &Item) -> bool {
    match &item.origin {
        Origin::Source { .. } => false,
        Origin::File(path) => is_one_of_many(command, path) || path.is_file(),
        Origin::Library(_) => true,
    }
}

/// Asking the kernel about each of these would cost more than it could save.
fn is_one_of_many(command: &LinkCommand, path: &Path) -> bool {
    command.items.len() > MANY && path.extension() == Some("o".as_ref())
}

fn open_one(command: &LinkCommand, item: &Item, lazy: bool) -> anyhow::Result<Input> {
    let platform = command.platform;
    Ok(match &item.origin {
        Origin::Source { path, language, dialect } => command.compiler(*language)?.compile(
            path,
            dialect.as_deref(),
            command.piped_source.as_ref(),
        )?,
        Origin::Library(name) if item.mode.archives_only && !name.starts_with(':') => {
            Input::library_for(platform, &format!(":lib{name}.a"), &command.folders)?
        }
        Origin::Library(name) => Input::library_for(platform, name, &command.folders)?,
        Origin::File(path) if lazy || is_one_of_many(command, path) => {
            Input::open_for(platform, path)?
        }
        Origin::File(path) => {
            mapped::open(path).map_or_else(|| Input::open_for(platform, path), Ok)?
        }
    })
}
