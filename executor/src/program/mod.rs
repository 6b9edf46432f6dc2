//! Links that the dynamic loader takes for the process's program.
//!
//! They lie in a [`placeholder`] library, so the loader itself answers `dlsym`, `dladdr` and
//! `dl_iterate_phdr` for them, and binds [`libraries`] to them. What it had bound before is bound
//! again when the program starts. What cannot be made up for by then takes a [`restart`].

#[allow(unsafe_code)]
mod allocator;
mod canonical;
mod frame_index;
mod libraries;
mod pending_link;
mod placeholder;
#[allow(unsafe_code)]
mod region;
#[allow(unsafe_code)]
pub mod restart;
mod state;
mod symbol_file;
mod symbols;

use jitscope_rpc_schema::ExecutorAddr;
pub(crate) use pending_link::{PendingLink, export, prepare};

use crate::error::RequestError;
use crate::lock;
use crate::native::Trust;

/// Has the libraries use the program, and returns what is to run before its constructors.
pub(crate) fn start(trust: Trust) -> Result<Vec<ExecutorAddr>, RequestError> {
    lock(&state::PROGRAM).start(trust)
}

/// Whether libraries are waiting for a [`start`].
pub(crate) fn has_deferred_libraries() -> bool {
    !lock(&state::PROGRAM).deferred.is_empty()
}
