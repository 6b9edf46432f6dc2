//! The first call of a lazy function: from its stub back to the controller.

use std::sync::atomic::Ordering;

use jitscope_rpc_schema::{Callback, Error, ExecutorAddr, Fault, Reply};

use crate::module::Module;
use crate::{arch, interrupt, native};

/// Has the function behind `slot` linked, points the slot at it, and returns it.
pub(crate) extern "C" fn resolve(slot: u64) -> u64 {
    let linked = interrupt::shielded(|| native::keeping_errno(|| link(ExecutorAddr(slot))));
    linked.unwrap_or_else(|error| {
        // The caller expects a function to run and has no way to take an error. The controller has
        // told its user why by now.
        tracing::error!(%error, "a lazy function cannot be linked");
        native::flush_streams();
        std::process::abort()
    })
}

fn link(slot: ExecutorAddr) -> Result<u64, Error> {
    let stray = || Fault(format!("{slot} is not the slot of a loaded module's stub"));
    let (module, memory) = Module::with_memory_at(slot).ok_or_else(stray)?;
    let word = memory.slot(slot).ok_or_else(stray)?;
    match module.controller.request(Callback::LinkLazily { module: module.id, slot })? {
        Reply::Address(Some(function)) => {
            arch::publish_data();
            word.store(function.0, Ordering::Release);
            Ok(function.0)
        }
        _ => Err(stray().into()),
    }
}
