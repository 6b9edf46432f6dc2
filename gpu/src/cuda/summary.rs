//! One pass over all the threads, which keeps a few numbers for each instruction that has any.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jitscope_debug_object::Address;
use serde::Serialize;

use super::state::{Core, Sm, Thread, Triple};
use crate::input::ReadError;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct ThreadIndex {
    pub(super) block: Triple,
    pub(super) thread: Triple,
}

impl ThreadIndex {
    pub(super) fn of(thread: &Thread) -> Self {
        Self { block: thread.block.index, thread: thread.lane.thread }
    }
}

#[derive(Serialize)]
pub(super) struct Counts {
    pub(super) threads: u64,
    /// How many of them have an exception too.
    pub(super) faulting: u64,
    pub(super) first: ThreadIndex,
    pub(super) last: ThreadIndex,
}

#[derive(Default)]
pub(super) struct ThreadSummary {
    pub(super) faulting: Option<Thread>,
    /// How many lanes of its warp have an exception. A real GPU gives it to all that are active.
    pub(super) blamed_lanes: usize,
    pub(super) faulting_sm: Option<Sm>,
    /// The others by device, grid and address, with one of them that has an exception if any does.
    pub(super) groups: BTreeMap<(u32, u64, Address), (Thread, Counts)>,
    /// By their text, since every warp can have the same.
    pub(super) problems: BTreeMap<String, ReadError>,
}

impl ThreadSummary {
    pub(super) fn of(core: &Core) -> Self {
        let (mut summary, mut damage) = (Self::default(), Self::default());
        core.walk(&mut |error| damage.note(error), &mut |sm, threads| {
            summary.faulting_sm = summary.faulting_sm.or((sm.exception != 0).then_some(sm));
            threads.iter().for_each(|&thread| summary.count(thread));
            let blamed = threads.iter().filter(|it| {
                it.lane.exception != 0
                    && summary.faulting.is_some_and(|first| first.shares_warp(it))
            });
            if let count @ 1.. = blamed.count() {
                summary.blamed_lanes = count;
            }
            ControlFlow::Continue(())
        });
        Self { problems: damage.problems, ..summary }
    }

    pub(super) fn note(&mut self, problem: ReadError) {
        self.problems.insert(problem.to_string(), problem);
    }

    pub(super) fn threads(&self) -> u64 {
        let others: u64 = self.groups.values().map(|(_, counts)| counts.threads).sum();
        others + u64::from(self.faulting.is_some())
    }

    fn count(&mut self, thread: Thread) {
        // A lane with an exception of its own, or else an active one of a warp that has one, or else
        // of one that has trapped.
        let blame = |it: &Thread| {
            let (own, active) = (it.lane.exception != 0, it.warp.is_active(&it.lane));
            let raised = it.warp.error_pc.is_some();
            (own || active && (raised || it.warp.trapped)).then_some((own, active, raised))
        };
        let is_likelier = blame(&thread) > self.faulting.as_ref().and_then(blame);
        let Some(other) = (if is_likelier { self.faulting.replace(thread) } else { Some(thread) })
        else {
            return;
        };
        let index = ThreadIndex::of(&other);
        let empty = (other, Counts { threads: 0, faulting: 0, first: index, last: index });
        let (sample, counts) =
            self.groups.entry((other.sm.device, other.grid.id, other.lane.pc)).or_insert(empty);
        if other.lane.exception != 0 && counts.faulting == 0 {
            *sample = other;
        }
        counts.threads += 1;
        counts.faulting += u64::from(other.lane.exception != 0);
        (counts.first, counts.last) = (counts.first.min(index), counts.last.max(index));
    }
}
