//! The report on a core. docs/reference/gpu.md describes the JSON.

use std::cmp::Reverse;

use jitscope_debug_object::Address;
use serde::Serialize;

use super::backtrace::{Frame, backtrace};
use super::cubin::Site;
use super::exception::ExceptionCode;
use super::modules::Modules;
use super::state::{Core, Device, Thread, Triple};
use super::summary::{Counts, ThreadIndex, ThreadSummary};
use crate::container::Span;
use crate::input::{Budget, ReadError};

#[derive(Serialize)]
pub struct Crash {
    pub(super) devices: Vec<Device>,
    /// `None` for a core that was asked for, and not caused by an exception.
    pub(super) exception: Option<Exception>,
    /// `None` also if the thread had exited by the time that the GPU stopped.
    pub(super) thread: Option<Faulting>,
    /// The other threads, the largest group first.
    pub(super) groups: Vec<Group>,
    /// Whether parts of the core could not be read.
    pub partial: bool,
}

#[derive(Serialize)]
pub(super) struct Exception {
    pub(super) code: u32,
    pub(super) name: Option<&'static str>,
    pub(super) device: u32,
    pub(super) sm: u32,
    /// The instruction that raised it, if the GPU says.
    pub(super) pc: Option<Address>,
    #[serde(flatten)]
    pub(super) site: Site,
}

#[derive(Serialize)]
pub(super) struct Faulting {
    pub(super) kernel: Kernel,
    #[serde(flatten)]
    pub(super) index: ThreadIndex,
    pub(super) warp: u32,
    pub(super) lane: u32,
    /// How many lanes of the warp have the exception, of which any may have caused it.
    pub(super) blamed_lanes: usize,
    pub(super) frames: Vec<Frame>,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    pub(super) name: Option<String>,
    pub(super) grid_id: u64,
    pub(super) grid_size: Triple,
    pub(super) block_size: Triple,
}

/// The threads of one launch that are at one instruction.
#[derive(Serialize)]
pub(super) struct Group {
    pub(super) device: u32,
    pub(super) kernel: Kernel,
    pub(super) pc: Address,
    #[serde(flatten)]
    pub(super) site: Site,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

impl Crash {
    /// Also returns where the cubins are in the file. `problem` hears of what cannot be read.
    pub fn read(
        core: Core,
        budget: &Budget,
        problem: &mut dyn FnMut(ReadError),
    ) -> (Self, Vec<Span>) {
        let (summary, modules) = (ThreadSummary::of(&core), Modules::new(core, budget.clone()));
        (Self::new(&modules, summary, problem), modules.spans())
    }

    pub(super) fn new(
        modules: &Modules,
        mut summary: ThreadSummary,
        problem: &mut dyn FnMut(ReadError),
    ) -> Self {
        let core = &modules.core;
        let thread = summary.faulting.map(|thread| {
            let callers = core.callers(&thread).map_err(|it| summary.note(it)).unwrap_or_default();
            Faulting {
                kernel: Kernel::of(modules, &thread),
                index: ThreadIndex::of(&thread),
                warp: thread.warp.id,
                lane: thread.lane.id,
                blamed_lanes: summary.blamed_lanes,
                frames: backtrace(core, modules, &thread, &callers),
            }
        });
        let exception = Exception::of(modules, &summary);
        let groups = std::mem::take(&mut summary.groups).into_values().map(|(sample, counts)| {
            let (device, pc) = (sample.sm.device, sample.lane.pc);
            let site = modules.sites(device, pc).swap_remove(0);
            Group { device, kernel: Kernel::of(modules, &sample), pc, site, counts }
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| Reverse(group.counts.threads));
        modules.take_errors().into_iter().for_each(|error| summary.note(error));
        let partial = !summary.problems.is_empty();
        summary.problems.into_values().for_each(problem);
        Self { devices: core.devices.clone(), exception, thread, groups, partial }
    }
}

impl Exception {
    fn of(modules: &Modules, summary: &ThreadSummary) -> Option<Self> {
        let sm = summary.faulting.map(|thread| thread.sm).or(summary.faulting_sm)?;
        let code = summary
            .faulting
            .map(|it| it.lane.exception)
            .filter(|&it| it != 0)
            .unwrap_or(sm.exception);
        let pc = summary.faulting.and_then(|thread| thread.warp.error_pc).or(sm.error_pc);
        let site = pc.map(|pc| modules.sites(sm.device, pc).swap_remove(0)).unwrap_or_default();
        let is_trap = code == 0 && summary.faulting.is_some_and(|thread| thread.warp.trapped);
        let name = if is_trap { Some("Trap") } else { ExceptionCode(code).name() };
        Some(Self { code, name, device: sm.device, sm: sm.id, pc, site })
    }
}

impl Kernel {
    pub(super) fn of(modules: &Modules, Thread { sm, grid, .. }: &Thread) -> Self {
        let function = modules.at(sm.device, grid.entry).and_then(|it| it.function_at(grid.entry));
        let name = function.map(|function| function.name.clone());
        Self { name, grid_id: grid.id, grid_size: grid.blocks, block_size: grid.threads }
    }
}
