//! Loading the program's libraries without running them.
//!
//! A link needs its libraries' addresses, and their constructors may call the link: `operator new`
//! is enough. So they are loaded as the needs of a library whose own constructor runs first, and
//! hides theirs from the loader until the program starts.

use std::cell::RefCell;
use std::io;

use jitscope_debug_object::records;
use jitscope_jit_runtime::loaded_file::{Definition, LoadedFile};
use jitscope_rpc_schema::{ExecutorAddr, Export, Program, SharedLibrary, Site};
use object::read::elf::Dyn;
use object::{LittleEndian as LE, U64, elf};

use crate::error::RequestError;
use crate::loader::{self, Library};
use crate::memory::page_size;
use crate::memory_file::MemoryFile;
use crate::native::Trust;
use crate::patches::Patches;

/// A library that the loader believes it has initialised.
pub(super) struct DeferredLibrary {
    pub(super) file: LoadedFile,
    initializers: Vec<ExecutorAddr>,
    hidden: Patches,
}

/// What [`defer_constructors`] works with, since the loader passes it nothing of ours.
struct LoadContext {
    trust: Trust,
    known: Vec<LoadedFile>,
    deferred: io::Result<Vec<DeferredLibrary>>,
}

thread_local! {
    static LOADING: RefCell<Option<LoadContext>> = const { RefCell::new(None) };
}

/// Loads `libraries` for good, and adds to `deferred` the files that are new to the process.
pub(super) fn load(
    trust: Trust,
    libraries: &[SharedLibrary],
    program: &Program,
    deferred: &mut Vec<DeferredLibrary>,
) -> Result<Vec<Library>, RequestError> {
    let names: Vec<_> = libraries.iter().map(loader::name_of).collect();
    let names = || names.iter().map(Vec::as_slice);
    if !program.executable_stack && names().all(|name| Library::if_loaded(trust, name).is_some()) {
        return Library::open_all(trust, libraries);
    }
    let mut root = jitscope_debug_object::SharedLibrary::new(page_size());
    names().for_each(|name| root.text_entry(elf::DT_NEEDED, name));
    if !program.library_folders.is_empty() {
        root.text_entry(elf::DT_RPATH, &search_path(program));
    }
    let constructor = root.append(8, &[defer_constructors as *const () as u64]);
    root.entry(elf::DT_INIT_ARRAY, constructor);
    root.entry(elf::DT_INIT_ARRAYSZ, 8);
    root.entry(elf::DT_FLAGS_1, elf::DF_1_INITFIRST.0);
    root.executable_stack = program.executable_stack;
    let file = MemoryFile::new(trust, &root.finish()).map_err(RequestError::Placeholder)?;

    LOADING.set(Some(LoadContext { trust, known: trust.loaded_files(), deferred: Ok(Vec::new()) }));
    let root = Library::open(trust, file.path.as_bytes());
    let context = LOADING.take().map_or(Ok(Vec::new()), |context| context.deferred);
    let _root = root.map_err(|reason| {
        if reason.contains("executable stack") {
            return RequestError::ExecutableStack;
        }
        RequestError::static_tls(&reason, None).unwrap_or_else(|| {
            let names: Vec<_> = names().map(String::from_utf8_lossy).collect();
            let named = names.iter().find(|name| reason.starts_with(&***name));
            let name = named.map_or("the program's libraries".into(), |name| name.to_string());
            RequestError::Library { name, reason: reason.replace(&file.path, "the program") }
        })
    })?;
    deferred.extend(context.map_err(RequestError::Placeholder)?);
    Library::open_all(trust, libraries)
}

pub(super) fn search_path(program: &Program) -> Vec<u8> {
    program.library_folders.iter().map(|folder| &folder[..]).collect::<Vec<_>>().join(&b':')
}

extern "C" fn defer_constructors() {
    LOADING.with_borrow_mut(|context| {
        let Some(LoadContext { trust, known, deferred }) = context else { return };
        let new = trust.loaded_files().into_iter().filter(|it| !known.iter().any(|old| old.is(it)));
        // The first is the library that this is the constructor of.
        *deferred = new.skip(1).map(|file| DeferredLibrary::new(*trust, file)).collect();
    });
}

extern "C" fn do_nothing() {}

impl DeferredLibrary {
    /// Its destructors are hidden too, in case the program never starts.
    fn new(trust: Trust, file: LoadedFile) -> io::Result<Self> {
        let array = file.table::<U64<LE>>(elf::DT_INIT_ARRAY, file.value(elf::DT_INIT_ARRAYSZ));
        let first = file.value(elf::DT_INIT).map(|it| it.wrapping_add(file.base));
        let all = first.into_iter().chain(array.iter().map(|function| function.get(LE)));
        let initializers = all.map(ExecutorAddr).collect();

        let nothing = (do_nothing as *const () as u64).wrapping_sub(file.base);
        let mut hidden = Patches::new(trust);
        for (tags, value) in [
            ([elf::DT_INIT, elf::DT_FINI], nothing),
            ([elf::DT_INIT_ARRAYSZ, elf::DT_FINI_ARRAYSZ], 0),
        ] {
            for entry in tags.into_iter().flat_map(|tag| file.entries(tag)) {
                hidden.replace(entry, records::dynamic_entry((entry.d_tag(LE), value)))?;
            }
        }
        Ok(Self { file, initializers, hidden: hidden.done() })
    }
}

/// Gives the loader the destructors back, and returns the constructors in the order that it would
/// have taken: the libraries from last to first, each after those that it needs.
pub(super) fn release(deferred: Vec<DeferredLibrary>) -> Vec<ExecutorAddr> {
    fn visit(index: usize, waiting: &mut [Option<DeferredLibrary>], order: &mut Vec<ExecutorAddr>) {
        let Some(DeferredLibrary { file, initializers, hidden }) = waiting[index].take() else {
            return;
        };
        drop(hidden);
        for name in file.texts(elf::DT_NEEDED) {
            let is_it = |deferred: &Option<DeferredLibrary>| {
                deferred.as_ref().is_some_and(|it| it.file.answers_to(name))
            };
            if let Some(needed) = waiting.iter().position(is_it) {
                visit(needed, waiting, order);
            }
        }
        order.extend(initializers);
    }
    let (mut waiting, mut order) = (Vec::from_iter(deferred.into_iter().map(Some)), Vec::new());
    (0..waiting.len()).rev().for_each(|index| visit(index, &mut waiting, &mut order));
    order
}

/// The functions of the `system` that `library` replaces.
pub(super) fn replacements(library: &LoadedFile, system: &[LoadedFile]) -> Vec<Export> {
    let is_system = |address| system.iter().any(|file| file.holds(address));
    // What is bound to a version of the system's passes over another version.
    let replaces = |it: &Definition| {
        !it.has_version
            && it.record.st_type() == elf::STT_FUNC
            && !it.name.starts_with(b"_Z")
            && loader::global(it.name).is_some_and(is_system)
    };
    let export = |Definition { name, address, .. }| Export {
        name: name.to_vec().into(),
        site: Site::Address(ExecutorAddr(address)),
        size: 0,
        is_function: true,
        is_inline: false,
    };
    library.definitions().filter(replaces).map(export).collect()
}

/// A sanitizer looks for the functions that it wraps when the process starts, and never again.
pub(super) fn refuse_intercepted(new: &[DeferredLibrary]) -> Result<(), RequestError> {
    const INTERCEPTED: [&str; 7] = ["c++", "c++abi", "crypt", "m", "resolv", "stdc++", "tirpc"];
    let is_intercepted = |file: &&LoadedFile| {
        let mut sonames = file.texts(elf::DT_SONAME);
        sonames.any(|name| {
            INTERCEPTED.iter().any(|it| name.starts_with(format!("lib{it}.so").as_bytes()))
        })
    };
    let mut files = new.iter().map(|library| &library.file);
    let late = files.find(is_intercepted).filter(|_| loader::has_sanitizer());
    late.map_or(Ok(()), |file| Err(RequestError::Preload(file.path.into())))
}
