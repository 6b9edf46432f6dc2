//! The inputs and options of one link. As with functions, the builder keeps its first error.

use std::ffi::{c_char, c_void};

use ::jitscope::{DebugInfo, Input, Link, Platform};

use crate::boundary::{self, Context, Result, catch, into_handle};
use crate::registry::jitscope_callback;
use crate::status::Failure;

/// How much debuggers are told about linked code.
pub type jitscope_debug_info = u32;
/// Symbols, unwind rules and all DWARF. This is the default.
pub const JITSCOPE_DEBUG_INFO_FULL: jitscope_debug_info = 0;
/// Symbols and unwind rules.
pub const JITSCOPE_DEBUG_INFO_SYMBOLS: jitscope_debug_info = 1;
/// Nothing. Exceptions still unwind.
pub const JITSCOPE_DEBUG_INFO_NONE: jitscope_debug_info = 2;

/// A link being built. Mistakes in it are reported by jitscope_session_link.
pub struct jitscope_link(pub(crate) Result<Link>);

/// Applies `step` to a builder that has no error yet.
pub(crate) unsafe fn build(builder: *mut jitscope_link, step: impl FnOnce(Link) -> Result<Link>) {
    // SAFETY: the header's contract.
    if let Some(jitscope_link(state)) = unsafe { builder.as_mut() } {
        *state = std::mem::replace(state, Ok(Link::new())).and_then(|link| catch(|| step(link)));
    }
}

/// Starts a link with no inputs. It never returns NULL.
#[unsafe(no_mangle)]
pub extern "C" fn jitscope_link_new() -> *mut jitscope_link {
    into_handle(jitscope_link(Ok(Link::new())))
}

/// Adds an object file, a static archive or a shared library.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_file(link: *mut jitscope_link, path: *const c_char) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.input(Input::open(boundary::path(path, "path")?)?))) }
}

/// Adds an object or an archive that is in memory. `name` is for messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_bytes(
    link: *mut jitscope_link,
    name: *const c_char,
    data: *const c_void,
    size: usize,
) {
    // SAFETY: the header's contract.
    unsafe {
        build(link, |link| {
            let bytes = boundary::bytes(data, size, "data")?.to_vec();
            Ok(link.input(Input::from_bytes(boundary::text(name, "name")?, bytes)?))
        });
    }
}

/// Adds what `cc -lNAME` would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_library(link: *mut jitscope_link, name: *const c_char) {
    // SAFETY: the header's contract.
    unsafe {
        build(link, |link| Ok(link.input(Input::library(boundary::text(name, "name")?, &[])?)))
    }
}

/// As jitscope_link_library, but looks in `count` folders first, as `cc -LFOLDER` would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_library_in(
    link: *mut jitscope_link,
    name: *const c_char,
    folders: *const *const c_char,
    count: usize,
) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.input(library(Platform::host(), name, folders, count)?))) }
}

/// What `cc -lNAME` would take for `platform`, after looking in `count` folders.
pub(crate) unsafe fn library(
    platform: Platform,
    name: *const c_char,
    folders: *const *const c_char,
    count: usize,
) -> Result<Input> {
    // SAFETY: the header's contract.
    unsafe {
        let folder = |&folder| Ok(boundary::path(folder, "folders")?.to_owned());
        let folders = boundary::array(folders, count, "folders")?.iter().map(folder);
        let folders: Vec<_> = folders.collect::<Result<_>>()?;
        Ok(Input::library_for(platform, boundary::text(name, "name")?, &folders)?)
    }
}

/// Takes the archive member that defines `symbol`, even if no object refers to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_require(link: *mut jitscope_link, symbol: *const c_char) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.require(boundary::text(symbol, "symbol")?))) }
}

/// Chooses how much debuggers are told.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_debug_info(
    link: *mut jitscope_link,
    info: jitscope_debug_info,
) {
    let info = match info {
        JITSCOPE_DEBUG_INFO_FULL => Ok(DebugInfo::Full),
        JITSCOPE_DEBUG_INFO_SYMBOLS => Ok(DebugInfo::Symbols),
        JITSCOPE_DEBUG_INFO_NONE => Ok(DebugInfo::None),
        _ => Err(Failure::unknown("jitscope_debug_info", info)),
    };
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.debug_info(info?))) }
}

/// Links each object only when one of its functions is first called.
///
/// If such a link fails, `on_failure`, unless NULL, is called on any thread and finds the reason in
/// jitscope_last_error. When it returns, the executor's process aborts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_lazy(
    link: *mut jitscope_link,
    on_failure: jitscope_callback,
    context: *mut c_void,
) {
    let context = Context(context);
    let on_failure = move |error: &::jitscope::Error| {
        Failure::of_session(error).report();
        // SAFETY: the header's contract.
        unsafe { context.call(on_failure) };
    };
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.lazy(on_failure))) }
}

/// Gives each function a stable address, where a later link can replace it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_replaceable(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.replaceable())) }
}

/// Takes over the names of replaceable modules, for every thread and pointer, and is replaceable in
/// its turn. Threads inside the old code finish there. A variable keeps its storage and its value;
/// if its size would change, the link is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_replace(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.replace())) }
}

/// Tells debuggers only of the objects that have DWARF.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_require_debug_sections(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.require_debug_sections(true))) }
}

/// Lets the module's definitions replace those of the shared libraries in the link, for the whole
/// of the executor's process, as a program's do.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_interpose(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.interpose(true))) }
}

/// Makes the module part of the process's program for good, as if it had been linked natively with
/// -rdynamic: dlsym, dladdr and dl_iterate_phdr find it, and libraries and plug-ins can use it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_program(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.program())) }
}

/// Leaves the constructors for jitscope_session_initialize or jitscope_session_run_main.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_defer_initializers(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { build(link, |link| Ok(link.defer_initializers(true))) }
}

/// Frees a link without making it. It may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitscope_link_free(link: *mut jitscope_link) {
    // SAFETY: the header's contract.
    unsafe { boundary::free(link) };
}
