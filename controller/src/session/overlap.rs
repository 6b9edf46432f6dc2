//! The links that let go of the session's lock for their round trips.

use std::sync::Arc;

use jitscope_linker::input::Part;
use jitscope_rpc_schema::ModuleId;

use super::channel::Channel;
use super::claims::defined;
use super::locked::Locked;
use super::pending_link::{PendingLink, Receipt};
use super::request::Link;
use super::symbol::NamespaceId;
use crate::error::Result;

/// Makes a module of `link`, side by side with other threads where the link allows that.
pub(super) fn link(
    state: &mut Locked<'_>,
    namespace: NamespaceId,
    link: &Link,
) -> Result<ModuleId> {
    if !link.is_self_contained() {
        return state.link(namespace, link);
    }
    let module = state.begin_module(namespace, link)?;
    let outcome = with_plan(state, module, link, |state, pending| {
        state.claims.add(module, namespace, defined(&pending.plan.resolution));
        let linked = unlocked(state, pending, PendingLink::complete)?;
        state.add_link(module, linked)
    });
    state.end_module(module, link, outcome).map(|()| module)
}

/// Lays `link` out for `module`, and hands that to `rest`.
pub(super) fn with_plan<T>(
    state: &mut Locked<'_>,
    module: ModuleId,
    link: &Link,
    rest: impl FnOnce(&mut Locked<'_>, PendingLink<'_>) -> Result<T>,
) -> Result<T> {
    let answers = state.answers_of(module)?;
    let parts: Vec<&Part> = link.inputs.iter().chain(&answers).flat_map(|it| it.parts()).collect();
    let pending = state.plan(module, &parts, &link.required, link.options)?;
    rest(state, pending)
}

/// Takes `pending` through `trips` without the lock, and notes what the executor has done.
pub(super) fn unlocked<'a, T>(
    state: &mut Locked<'_>,
    pending: PendingLink<'a>,
    trips: impl FnOnce(PendingLink<'a>, &Channel, &mut Receipt) -> Result<T>,
) -> Result<T> {
    let (channel, mut receipt) = (Arc::clone(&state.channel), Receipt::default());
    let PendingLink { module, parts, options, .. } = pending;
    let outcome = state.unlocked(module, || trips(pending, &channel, &mut receipt));
    state.note_receipt(receipt, parts, options);
    outcome
}
