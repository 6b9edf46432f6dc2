//! Finding the two symbols of every JIT in the process.

use std::ffi::{CStr, CString, c_void};
use std::mem;
use std::path::Path;

use object::NativeEndian as NE;

use super::loaded_file::{LoadedFile, find_map};
use super::symbol_table::{self, DESCRIPTOR, PROGRAM, RENDEZVOUS};

/// Each one's descriptor and rendezvous function, which stay loaded from now on.
///
/// Call it with no lock held: it takes the loader's, under which constructors run.
pub(crate) fn jit_symbols() -> Vec<(*mut c_void, unsafe extern "C" fn())> {
    let mut paths = Vec::new();
    find_map(|file| {
        paths.extend(exported_by(&file).and_then(|_| CString::new(file.path).ok()));
        None::<()>
    });
    let all = in_program().into_iter().chain(paths.iter().filter_map(|path| in_library(path)));
    let typed = |[descriptor, rendezvous]: [u64; 2]| {
        // SAFETY: whoever defines that name defines such a function.
        let function = unsafe { mem::transmute::<usize, unsafe extern "C" fn()>(rendezvous as usize) };
        (descriptor as *mut c_void, function)
    };
    all.map(typed).collect()
}

/// A program need not export them, so this reads its file.
fn in_program() -> Option<[u64; 2]> {
    let program = find_map(Some)?;
    let address = |name| {
        let symbol = symbol_table::definition(Path::new(PROGRAM), name).ok()??;
        Some(program.base.wrapping_add(symbol.st_value.get(NE))).filter(|it| program.holds(*it))
    };
    Some([address(DESCRIPTOR)?, address(RENDEZVOUS)?])
}

fn in_library(path: &CStr) -> Option<[u64; 2]> {
    // SAFETY: this loads nothing, so no constructor runs. The handle is never closed.
    if unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null() {
        return None;
    }
    // Only now can the library not move.
    find_map(|file| (file.path == path.to_bytes()).then(|| exported_by(&file)))?
}

fn exported_by(file: &LoadedFile) -> Option<[u64; 2]> {
    let address = |name| Some(file.definitions().find(|it| it.name == name)?.address);
    Some([address(DESCRIPTOR)?, address(RENDEZVOUS)?])
}
