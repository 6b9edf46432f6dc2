//! Links that the dynamic loader takes for the process's program.
//!
//! They lie in an [`envelope`], so the loader itself answers `dlsym`, `dladdr` and
//! `dl_iterate_phdr` for them, and binds [`libraries`] to them. What it had bound before is bound
//! again when the program starts. What cannot be made up for by then takes a [`restart`].

#[allow(unsafe_code)]
mod allocator;
mod claim;
mod description;
mod envelope;
mod frame_index;
mod libraries;
mod proxies;
#[allow(unsafe_code)]
pub mod restart;
#[allow(unsafe_code)]
mod room;
mod state;
mod symbols;

pub(crate) use claim::{Claim, export, prepare};
use jitscope_rpc_schema::ExecutorAddr;

use crate::error::RequestError;
use crate::lock;
use crate::native::Trust;

/// Has the libraries use the program, and returns what is to run before its constructors.
pub(crate) fn start(trust: Trust) -> Result<Vec<ExecutorAddr>, RequestError> {
    lock(&state::STATE).start(trust)
}

/// Whether libraries are waiting for a [`start`].
pub(crate) fn holds_libraries() -> bool {
    !lock(&state::STATE).held.is_empty()
}
