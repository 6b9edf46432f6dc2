//! `dlsym` for linked code, and what comes after the program's own definition of a name.
//!
//! The loader has the program behind libc instead of before it, and libc's symbols are changed to
//! make up for that. A program's `malloc` asks for these, so no call of libc is made under the lock.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::{Arc, Mutex};

use once_cell::sync::OnceCell;

use crate::loader::Library;
use crate::lock;
use crate::native::Trust;

struct Order {
    program: Vec<Range<u64>>,
    /// Names that earlier libraries had before they were given the program's.
    displaced: Vec<(Box<[u8]>, u64)>,
    libraries: Vec<Arc<Library>>,
    canonical: BTreeMap<u64, u64>,
}

static ORDER: Mutex<Order> = Mutex::new(Order {
    program: Vec::new(),
    displaced: Vec::new(),
    libraries: Vec::new(),
    canonical: BTreeMap::new(),
});

static LIBC: OnceCell<Option<Arc<Library>>> = OnceCell::new();

pub(crate) fn add_program(trust: Trust, range: Range<u64>) {
    LIBC.get_or_init(|| Library::if_loaded(trust, b"libc.so.6").map(Arc::new));
    lock(&ORDER).program.push(range);
}

pub(crate) fn add_displaced(name: &[u8], address: u64) {
    lock(&ORDER).displaced.push((name.into(), address));
}

pub(crate) fn add_libraries(libraries: &[Arc<Library>]) {
    lock(&ORDER).libraries.extend_from_slice(libraries);
}

pub(crate) fn is_in_program(address: u64) -> bool {
    lock(&ORDER).program.iter().any(|range| range.contains(&address))
}

/// Makes `canonical` the address of the function at `original`.
pub(crate) fn add_canonical(original: u64, canonical: u64) {
    lock(&ORDER).canonical.insert(original, canonical);
}

/// What takes the place of libc's function `name`, if that is `dlsym` or `dlvsym`.
pub(crate) fn lookup_function(name: &[u8]) -> Option<u64> {
    match name {
        b"dlsym" => Some(dlsym as *const () as u64),
        b"dlvsym" => Some(dlvsym as *const () as u64),
        _ => None,
    }
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller keeps to `dlsym`'s contract.
    unsafe { search(handle, CStr::from_ptr(name), |handle| libc::dlsym(handle, name)) }
}

unsafe extern "C" fn dlvsym(
    handle: *mut c_void,
    name: *const c_char,
    version: *const c_char,
) -> *mut c_void {
    // SAFETY: the caller keeps to `dlvsym`'s contract, and `spelled` is a C string.
    unsafe {
        let (plain, wanted) = (CStr::from_ptr(name), CStr::from_ptr(version));
        // The program's table has no versions, and lists all but the default one under this name.
        let spelled = [plain.to_bytes(), b"@", wanted.to_bytes_with_nul()].concat();
        let own = is_everything(handle).then(|| libc::dlsym(handle, spelled.as_ptr().cast()));
        let versioned = || search(handle, plain, |handle| libc::dlvsym(handle, name, version));
        own.filter(|found| !found.is_null()).unwrap_or_else(versioned)
    }
}

fn is_everything(handle: *mut c_void) -> bool {
    handle == libc::RTLD_DEFAULT || Library::is_executable(handle)
}

/// What `ask` would say of `name` if linked code came before every library, as a program does.
fn search(
    handle: *mut c_void,
    name: &CStr,
    ask: impl Fn(*mut c_void) -> *mut c_void,
) -> *mut c_void {
    let pointer = |address: u64| ptr::with_exposed_provenance_mut(address as usize);
    let is_programs = |found: *mut c_void| is_in_program(found.addr() as u64);
    let found = ask(if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle });
    let canonical = lock(&ORDER).canonical.get(&(found.addr() as u64)).copied();
    if canonical.is_none() && !is_programs(found) {
        return found;
    }
    if is_everything(handle) {
        return canonical.map_or(found, pointer);
    }
    let displaced =
        lock(&ORDER).displaced.iter().find(|it| *it.0 == *name.to_bytes()).map(|it| it.1);
    match displaced {
        Some(original) => pointer(original),
        None if canonical.is_some() || handle != libc::RTLD_NEXT => found,
        None => {
            // libc is last, so that a failure leaves its message for `dlerror`.
            let named = lock(&ORDER).libraries.clone();
            let mut answers =
                named.iter().chain(LIBC.get().into_iter().flatten()).map(|it| ask(it.handle()));
            answers.find(|found| !found.is_null() && !is_programs(*found)).unwrap_or_default()
        }
    }
}
