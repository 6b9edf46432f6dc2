//! The first file in the process that defines the two symbols. lldb watches no other.

use std::ffi::{CString, c_void};
use std::mem;
use std::path::Path;

use object::NativeEndian as NE;

use super::loaded_file::{LoadedFile, find_map};
use super::symbol_table::{self, DESCRIPTOR, PROGRAM, RENDEZVOUS};

/// Its descriptor and rendezvous function, which stay loaded from now on.
///
/// Call it with no lock held: it takes the loader's, under which constructors run.
pub(crate) fn first_jit() -> Option<(*mut c_void, unsafe extern "C" fn())> {
    let [descriptor, rendezvous] = in_program().or_else(in_library)?;
    // SAFETY: whoever defines that name defines such a function.
    let rendezvous = unsafe { mem::transmute::<usize, unsafe extern "C" fn()>(rendezvous as usize) };
    Some((descriptor as *mut c_void, rendezvous))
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

fn in_library() -> Option<[u64; 2]> {
    let path = find_map(|file| exported_by(&file).and_then(|_| CString::new(file.path).ok()))?;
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
