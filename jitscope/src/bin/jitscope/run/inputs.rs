//! From the files and libraries that a command line names to the inputs of a link.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{iter, panic, thread};

use jitscope::{Input, Platform};

use super::compile::Language;
use super::handover::Handover;
use super::recipe::{Item, Mode, Origin, Recipe, Settings};
use super::{heap, mapped, runtimes};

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
    /// Many small objects are read as their turn comes, so that they never all take memory.
    InBatches(NonZeroUsize),
    /// This goes on while the program runs, when the files may be rebuilt, so none is mapped.
    Lazily,
}

#[derive(Clone)]
pub(super) enum Source {
    Read(Input),
    Unread(Arc<Path>, Platform),
}

impl Source {
    pub(super) fn is_object(&self) -> bool {
        match self {
            Self::Read(input) => input.is_object(),
            Self::Unread(..) => true,
        }
    }

    pub(super) fn read(self) -> Result<Input, jitscope::Error> {
        match self {
            Self::Read(input) => Ok(input),
            Self::Unread(path, platform) => Input::open_for(platform, path),
        }
    }
}

/// Compiles, finds and reads everything, for an executor on `platform`.
pub(super) fn open(mut recipe: Recipe, platform: Platform, pace: Pace) -> anyhow::Result<Program> {
    let (start, lazy) = (Instant::now(), pace == Pace::Lazily);
    recipe.platform = recipe.sysroot.iter().try_fold(platform, Platform::with_sysroot)?;
    add_implied(&mut recipe)?;
    // A thread pays for itself on a second compiler, or on a few hundred small files.
    let worthwhile = recipe.sources().count().max(recipe.items.len() / MANY);
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = if worthwhile > 1 { worthwhile.min(cores()) } else { 1 };

    let unrepeatable = Mutex::new(HashMap::new());
    // Threads differ in speed, so each takes several shares.
    let share_size = recipe.items.len().div_ceil(threads).clamp(1, MANY / 2);
    let redirects = &recipe.settings.redirects;
    let redirects = (!redirects.is_empty()).then(|| Arc::new(redirects.clone()));
    let open_all = |(share, items): (usize, &[Item])| -> anyhow::Result<Vec<(Source, bool)>> {
        let mut inputs = Vec::with_capacity(items.len());
        for (index, item) in (share * share_size..).zip(items) {
            if let (Pace::InBatches(_), Origin::File(path), None) = (pace, &item.origin, &redirects)
                && is_one_of_many(&recipe, path)
                && !item.mode.whole_archive
            {
                inputs.push((Source::Unread(path.as_path().into(), recipe.platform), false));
                continue;
            }
            let known = recipe.handover.inputs.get(&index).cloned();
            let input = known.map_or_else(|| open_one(&recipe, item, lazy), Ok)?;
            if !is_repeatable(&recipe, item) {
                unrepeatable
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(index, input.clone());
            }
            let input = redirects.as_ref().map(|it| input.redirected(it)).unwrap_or(input);
            let marked = |input| (Source::Read(input), item.mode.as_needed);
            match item.mode.whole_archive {
                true => inputs.extend(input.members()?.into_iter().map(marked)),
                false => inputs.push(marked(input)),
            }
        }
        Ok(inputs)
    };
    let shares = Mutex::new(recipe.items.chunks(share_size).enumerate());
    let drain = || {
        let shares = iter::from_fn(|| shares.lock().ok()?.next());
        Vec::from_iter(shares.map(|share| (share.0, open_all(share))))
    };
    let help = || {
        if recipe.items.len() > MANY && !matches!(pace, Pace::InBatches(_)) {
            heap::grow_for_helper();
        }
        drain()
    };
    let mut opened = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut opened = drain();
        for helper in helpers {
            opened.extend(helper.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        }
        opened
    });
    opened.sort_by_key(|(share, _)| *share);
    let mut inputs = Vec::with_capacity(recipe.items.len());
    for (_, share) in opened {
        inputs.extend(share?);
    }
    let inputs = match inputs.iter().any(|(input, as_needed)| *as_needed && !input.is_object()) {
        true => {
            let read = |(source, as_needed): (Source, _)| source.read().map(|it| (it, as_needed));
            let inputs = inputs.into_iter().map(read).collect::<Result<_, _>>()?;
            let needed = Input::as_needed(recipe.platform, inputs, &recipe.settings.required)?;
            needed.into_iter().map(Source::Read).collect()
        }
        false => inputs.into_iter().map(|(input, _)| input).collect(),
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
