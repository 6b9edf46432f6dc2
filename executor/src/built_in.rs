//! The functions that the executor itself offers to linked code, ahead of any library's.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use jitscope_rpc_schema::{ExecutorAddr, LAZY_ENTRY, LAZY_RESOLVER};

use crate::loader::Library;
use crate::{arch, crash, lazy, next, program, thread_exit};

pub(crate) fn lookup(name: &[u8]) -> Option<ExecutorAddr> {
    let function = match name {
        b"dlsym" => dlsym as *const (),
        b"dlvsym" => dlvsym as *const (),
        b"jitscope_flush" => flush as *const (),
        b"pthread_create" => return crash::thread_creator().map(ExecutorAddr),
        b"__cxa_thread_atexit" | b"__cxa_thread_atexit_impl" => {
            thread_exit::add_destructor as *const ()
        }
        _ if name == LAZY_ENTRY.as_bytes() => arch::lazy_entry(lazy::resolve),
        _ if name == LAZY_RESOLVER.as_bytes() => arch::lazy_resolver(lazy::resolve),
        _ => return None,
    };
    Some(ExecutorAddr(function as u64))
}

/// `jitscope_flush`, as `jitscope.h` declares it.
extern "C" fn flush() -> u32 {
    const JITSCOPE_OK: u32 = 0;
    jitscope_jit_runtime::flush();
    JITSCOPE_OK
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
    // SAFETY: the caller keeps to `dlvsym`'s contract.
    unsafe {
        let (plain, wanted) = (CStr::from_ptr(name), CStr::from_ptr(version));
        let found = search(handle, plain, |handle| libc::dlvsym(handle, name, version));
        // The program's table has no versions, and lists all but the default one under this name.
        let spelled = [plain.to_bytes(), b"@", wanted.to_bytes()].concat();
        let is_own = found.is_null() && handle == libc::RTLD_DEFAULT
            || next::is_in_program(found.addr() as u64);
        match is_own.then(|| program::find(&spelled)).flatten() {
            Some(address) => ptr::with_exposed_provenance_mut(address as usize),
            None => found,
        }
    }
}

/// What `ask` would say of `name` if linked code came before every library, as a program does.
fn search(
    handle: *mut c_void,
    name: &CStr,
    ask: impl Fn(*mut c_void) -> *mut c_void,
) -> *mut c_void {
    let found = ask(if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle });
    let is_everything = || handle == libc::RTLD_DEFAULT || Library::is_executable(handle);
    if !next::is_in_program(found.addr() as u64) || is_everything() {
        return found;
    }
    match next::displaced(name.to_bytes()) {
        Some(original) => ptr::with_exposed_provenance_mut(original as usize),
        None if handle != libc::RTLD_NEXT => found,
        None => {
            let libraries = next::libraries();
            let mut answers = libraries.iter().map(|library| ask(library.handle()));
            answers.find(|found| !found.is_null()).unwrap_or_default()
        }
    }
}
