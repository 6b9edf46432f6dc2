//! The functions that the executor itself offers to linked code, ahead of any library's.

use jitscope_rpc_schema::{ExecutorAddr, LAZY_RESOLVER};

use crate::controller::{self, Controller};
use crate::{arch, crash, interrupt, lazy, next, thread_exit};

pub(crate) fn lookup(name: &[u8], controller: &Controller) -> Option<ExecutorAddr> {
    let function = match name {
        Controller::FUNCTION => return controller.entry_point().ok(),
        b"jitscope_flush" => flush as *const (),
        b"pthread_create" => return crash::thread_creator().map(ExecutorAddr),
        b"__cxa_thread_atexit" | b"__cxa_thread_atexit_impl" => {
            thread_exit::add_destructor as *const ()
        }
        _ if name == LAZY_RESOLVER.as_bytes() => arch::lazy_resolver(lazy::resolve),
        _ => return next::lookup_function(name).map(ExecutorAddr),
    };
    Some(ExecutorAddr(function as u64))
}

/// `jitscope_flush`, as `jitscope.h` declares it.
extern "C" fn flush() -> u32 {
    interrupt::shielded(jitscope_jit_runtime::flush);
    controller::OK
}
