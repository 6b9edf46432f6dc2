//! The functions that the executor itself offers to linked code, ahead of any library's.

use std::ffi::{c_char, c_void};

use jitscope_rpc_schema::{ExecutorAddr, LAZY_ENTRY, LAZY_RESOLVER};

use crate::{arch, crash, lazy, thread_exit};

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

/// The loader cannot say what comes after code that it does not know, but everything does.
fn for_linked_code(handle: *mut c_void) -> *mut c_void {
    if handle == libc::RTLD_NEXT { libc::RTLD_DEFAULT } else { handle }
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller keeps to `dlsym`'s contract.
    unsafe { libc::dlsym(for_linked_code(handle), name) }
}

unsafe extern "C" fn dlvsym(
    handle: *mut c_void,
    name: *const c_char,
    version: *const c_char,
) -> *mut c_void {
    // SAFETY: the caller keeps to `dlvsym`'s contract.
    unsafe { libc::dlvsym(for_linked_code(handle), name, version) }
}
