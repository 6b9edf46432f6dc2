//! From the files and libraries that a command line names to the inputs of a link.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use jitscope::{Input, Platform};
use jitscope_controller::ld;

use super::compile::Language;
use super::handover::Handover;
use super::recipe::{Item, Mode, Origin, Recipe, Settings};
use super::{heap, mapped, runtimes, shares};

/// As many small files as are worth a thread.
const MANY: usize = 256;

/// All that a native link would be given, less the C library and its start-up code.
#[derive(Clone)]
pub(super) struct Program {
    pub(super) inputs: Vec<Source>,
    pub(super) settings: Settings,
    pub(super) platform: Platform,
    pub(super) handover: Handover,
    /// How long it took to compile and read.
    pub(super) reading: Duration,
}

/// How the inputs will be linked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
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
pub(super) fn open(mut recipe: Recipe, platform: Platform, pace: Pace) -> anyhow::Result<Program> {
    let start = Instant::now();
    recipe.platform = recipe.sysroot.iter().try_fold(platform, Platform::with_sysroot)?;
    add_implied(&mut recipe)?;

    let unrepeatable = Mutex::new(HashMap::new());
    let redirects = &recipe.settings.redirects;
    let redirects = (!redirects.is_empty()).then(|| Arc::new(redirects.clone()));
    let is_batched = matches!(pace, Pace::InBatches(_));
    let open_item = |index, item: &Item, sources: &mut Vec<_>| {
        let known = recipe.handover.inputs.get(&index).cloned();
        let input = known.map_or_else(|| open_one(&recipe, item, pace == Pace::Lazily), Ok)?;
        if !is_repeatable(&recipe, item) {
            let mut unrepeatable = unrepeatable.lock().unwrap_or_else(PoisonError::into_inner);
            unrepeatable.insert(index, input.clone());
        }
        let input = redirects.as_ref().map(|it| ld::redirect(&input, it)).unwrap_or(input);
        let can_wait = is_batched && redirects.is_none() && input.is_object();
        let marked = |input| (Source::Held(input), item.mode.as_needed);
        match &item.origin {
            Origin::File(path) if can_wait && is_one_of_many(&recipe, path) && path.is_file() => {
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
    let threads = recipe.sources().count().max(recipe.items.len() / MANY);
    let holds_many = recipe.items.len() > MANY && !is_batched;
    let prepare: fn() = if holds_many { heap::grow_for_helper } else { || () };
    let sources = shares::collect(&recipe.items, threads, prepare, open_item)?;

    let inputs = match sources.iter().any(|(it, as_needed)| *as_needed && !it.is_object()) {
        true => {
            let read = |(source, as_needed): (Source, _)| source.read().map(|it| (it, as_needed));
            let inputs = sources.into_iter().map(read).collect::<Result<_, _>>()?;
            let needed = ld::drop_unneeded(recipe.platform, inputs, &recipe.settings.required)?;
            needed.into_iter().map(Source::Held).collect()
        }
        false => sources.into_iter().map(|(source, _)| source).collect(),
    };
    let Recipe { settings, platform, .. } = recipe;
    let unrepeatable = unrepeatable.into_inner().unwrap_or_else(PoisonError::into_inner);
    let handover = Handover { inputs: unrepeatable, ..recipe.handover };
    Ok(Program { inputs, handover, settings, platform, reading: start.elapsed() })
}

/// Adds the libraries and folders that the compiler would.
fn add_implied(recipe: &mut Recipe) -> anyhow::Result<()> {
    let has_cpp = recipe.sources().any(|language| language == Language::Cpp);
    let only_cpp_is_chosen = recipe.sources().next().is_none()
        && Language::Cpp.has_chosen_compiler()
        && !Language::C.has_chosen_compiler();
    let language = if has_cpp || only_cpp_is_chosen { Language::Cpp } else { Language::C };
    let driver = recipe.compiler(language)?;
    if has_cpp {
        let library = |name: &str, archives_only| Item {
            origin: Origin::Library(name.into()),
            mode: Mode { archives_only, ..Mode::default() },
        };
        let cpp = library(driver.cpp_library(), recipe.static_cpp_library);
        recipe.items.extend([cpp, library("m", false)]);
    }
    runtimes::add(recipe, &driver)?;
    // The default compiler's folders are known without asking.
    if recipe.items.iter().any(|item| matches!(item.origin, Origin::Library(_))) {
        let chosen = [Language::Cpp, Language::C].into_iter().filter(|it| it.has_chosen_compiler());
        let mut answers =
            chosen.filter_map(|it| recipe.compiler(it).ok()?.folders(recipe.platform));
        let folders = answers.next().unwrap_or_default();
        recipe.folders.extend(folders);
    }
    Ok(())
}

/// Whether `item` is cheap to open again, and gives the same bytes.
fn is_repeatable(recipe: &Recipe, item: &Item) -> bool {
    match &item.origin {
        Origin::Source { .. } => false,
        Origin::File(path) => is_one_of_many(recipe, path) || path.is_file(),
        Origin::Library(_) => true,
    }
}

/// Asking the kernel about each of these would cost more than it could save.
fn is_one_of_many(recipe: &Recipe, path: &Path) -> bool {
    recipe.items.len() > MANY && path.extension() == Some("o".as_ref())
}

fn open_one(recipe: &Recipe, item: &Item, lazy: bool) -> anyhow::Result<Input> {
    let platform = recipe.platform;
    Ok(match &item.origin {
        Origin::Source { path, language, dialect } => recipe.compiler(*language)?.compile(
            path,
            dialect.as_deref(),
            recipe.piped_source.as_ref(),
        )?,
        Origin::Library(name) if item.mode.archives_only && !name.starts_with(':') => {
            Input::library_for(platform, &format!(":lib{name}.a"), &recipe.folders)?
        }
        Origin::Library(name) => Input::library_for(platform, name, &recipe.folders)?,
        Origin::File(path) if lazy || is_one_of_many(recipe, path) => {
            Input::open_for(platform, path)?
        }
        Origin::File(path) => {
            mapped::open(path).map_or_else(|| Input::open_for(platform, path), Ok)?
        }
    })
}
