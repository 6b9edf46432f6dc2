//! Linking, calling and unloading in two round trips, as a notebook does for a cell.
//!
//! A cell's names are never defined in its namespace. So it claims none, and nothing can come to
//! depend on it before its unloading, which is already on its way when the call begins.

use std::mem;
use std::sync::Arc;

use jitscope_linker::image::Startup;
use jitscope_linker::resolve::Value;
use jitscope_rpc_schema::{AllocationId, Argument, Batch, ModuleId, Registry, Request, Returned};

use super::driver::Driver;
use super::locked::Locked;
use super::overlap;
use super::pending_link::{PendingLink, Relocated};
use super::request::Link;
use super::symbol::NamespaceId;
use crate::error::{Result, SessionError};

struct Cell {
    module: ModuleId,
    name: Arc<str>,
    allocation: AllocationId,
    /// The commit, the start if there is one, and the call.
    steps: Vec<Request>,
    objects: u64,
}

pub(super) fn evaluate(
    driver: &Driver,
    namespace: NamespaceId,
    link: Link,
    function: &str,
    arguments: &[Argument],
) -> Result<Returned> {
    if !link.is_self_contained() || link.options.replaceable || link.deferred {
        return Err(SessionError::LastingCell.into());
    }
    let link = link.require(function);
    let mut cell = driver.attempt(|state| {
        let module = state.begin_module(namespace, &link)?;
        let outcome = relocate(state, module, &link, function, arguments);
        state.end_module(module, &link, outcome)
    })?;

    let (module, auto_register) = (cell.module, link.options.auto_register);
    let (steps, unload) = (mem::take(&mut cell.steps), Request::Unload { module, auto_register });
    let has_start = steps.len() > 2;
    let answers = driver.channel.ask_all(Batch { steps, cleanup: vec![unload] });
    let answers = answers.inspect_err(|_| driver.channel.abandon([cell.allocation]));
    let outcome = answers.and_then(|mut answers| {
        answers.step::<Registry>().map_err(|cause| cause.blaming(&cell.name))?;
        let mut state = driver.state();
        state.statistics.links += 1;
        state.statistics.objects += cell.objects;
        state.note(answers.cleanup()?);
        if has_start {
            answers.step::<u64>()?;
        }
        answers.step()
    });
    // It may have been the last to borrow from a module that was unloaded meanwhile.
    let unloads = driver.state().remove(module, auto_register);
    let freed = unloads.and_then(|unloads| driver.change_registry(unloads));
    outcome.and_then(|returned| freed.map(|()| returned))
}

fn relocate(
    state: &mut Locked<'_>,
    module: ModuleId,
    link: &Link,
    function: &str,
    arguments: &[Argument],
) -> Result<Cell> {
    overlap::with_plan(state, module, link, |state, pending| {
        let Relocated { name, reserved, mut steps, linked } =
            overlap::unlocked(state, pending, PendingLink::relocate)?;
        let (_, allocation) = reserved[0];
        let entry = linked.entries.iter().find(|(name, _)| *name == function.as_bytes());
        let Some(Value::Address(function)) = entry.map(|(_, entry)| entry.value) else {
            state.channel.abandon([allocation]);
            let (symbol, file) = (function.into(), name.to_string());
            return Err(SessionError::NoEntryPoint { symbol, file }.into());
        };
        if !linked.startup.is_empty() {
            steps.push(Request::Start(Startup::combine([linked.startup])));
        }
        steps.push(Request::Invoke { function, arguments: arguments.to_vec() });
        Ok(Cell { module, name, allocation, steps, objects: linked.objects })
    })
}
