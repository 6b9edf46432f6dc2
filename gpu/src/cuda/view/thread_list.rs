//! Which threads a debugger is told of. It takes time for each, and a GPU runs 200,000 at once.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use crate::cuda::state::{Core, Thread};
use crate::cuda::summary::ThreadSummary;

pub(super) const LISTED_AT_FIRST: usize = 1024;

/// The faulting thread, and then the others by their indices. If there are too many, those are
/// preferred that say the most: its warp, one at each place, and its block.
pub(super) fn choose(core: &Core, summary: &ThreadSummary) -> Vec<Thread> {
    let (mut block, mut first) = (Vec::new(), Vec::new());
    let block_of = |thread: &Thread| (thread.sm.device, thread.grid.id, thread.block.index);
    let wanted = summary.faulting.as_ref().map(block_of);
    core.walk(&mut drop, &mut |_, threads| {
        block
            .extend(threads.iter().filter(|it| Some(block_of(it)) == wanted).take(LISTED_AT_FIRST));
        first.extend(threads.into_iter().take(LISTED_AT_FIRST - first.len()));
        let is_enough = first.len() == LISTED_AT_FIRST && (wanted.is_none() || !block.is_empty());
        if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let warp = block.iter().filter(|it| summary.faulting.is_some_and(|at| at.shares_warp(it)));
    let (failed, sound): (Vec<_>, Vec<_>) =
        summary.groups.values().map(|(sample, _)| sample).partition(|it| it.lane.exception != 0);
    let is_other = |it: &Thread| summary.faulting.is_none_or(|faulting| faulting.key() != it.key());

    let mut chosen = BTreeMap::new();
    for thread in
        summary.faulting.iter().chain(warp).chain(failed).chain(sound).chain(&block).chain(&first)
    {
        if chosen.len() < LISTED_AT_FIRST {
            chosen.insert((is_other(thread), thread.key()), *thread);
        }
    }
    chosen.into_values().collect()
}
