//! What a namespace is asked for, and what it has answered.
//!
//! No caller's code runs under the session's lock. So a link that meets an undefined name stops with
//! a [`Query`], having changed nothing, and is tried again once that has been answered.

use std::sync::Arc;

use foldhash::HashSet;
use jitscope_rpc_schema::{ExecutorAddr, ModuleId};

use super::symbol::{Name, NamespaceId};
use crate::error::Result;
use crate::input::Input;

/// What a namespace's [callback](crate::Namespace::on_demand) says that a name is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Definition {
    /// What this object or archive defines.
    Object(Input),
    /// This address in the executor, from now on, as with [`define`](crate::Namespace::define).
    Address(ExecutorAddr),
    /// Nothing that the callback knows, so the search goes on.
    Nothing,
}

pub(super) type Generator = Arc<dyn Fn(&str) -> Result<Definition> + Send + Sync>;

/// Who wants a name, and so which module the answer joins.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Requester {
    /// The module that is being made, which has another id in each attempt.
    New,
    Loaded(ModuleId),
}

pub(super) struct Query {
    pub(super) requester: Requester,
    pub(super) namespace: NamespaceId,
    pub(super) names: Vec<Name>,
}

/// What one call of the session has learnt so far.
#[derive(Default)]
pub(super) struct Answers {
    /// The names that were asked for, and all that the objects define besides.
    pub(super) settled: HashSet<(Requester, Name)>,
    pub(super) objects: Vec<(Requester, Name, Input)>,
}
