//! What comes after the program's own definition of a name: the answer to `RTLD_NEXT`.
//!
//! The loader has the program behind libc instead of before it, and libc's symbols are changed to
//! make up for that. A program's `malloc` asks for these, so no call of libc is made under the lock.

use std::ops::Range;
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
}

static ORDER: Mutex<Order> =
    Mutex::new(Order { program: Vec::new(), displaced: Vec::new(), libraries: Vec::new() });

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

pub(crate) fn displaced(name: &[u8]) -> Option<u64> {
    lock(&ORDER).displaced.iter().find(|(known, _)| **known == *name).map(|(_, address)| *address)
}

/// The libraries to ask in turn. libc is last, so that a failure leaves its message for `dlerror`.
pub(crate) fn libraries() -> Vec<Arc<Library>> {
    let named = lock(&ORDER).libraries.clone();
    named.into_iter().chain(LIBC.get().cloned().flatten()).collect()
}
