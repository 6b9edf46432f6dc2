//! Which thread failed, and where the others are. docs/accelerators.md describes the JSON.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::backtrace::{Frame, backtrace};
use super::cubin::Site;
use super::modules::Modules;
use super::state::{Core, Device, Grid, Sm, Thread, Triple};
use crate::budget::Budget;
use crate::container::Span;
use crate::ids::Address;
use crate::read_error::ReadError;

/// `CUDBGException_t`, by the names that cuda-gdb gives.
#[rustfmt::skip]
const EXCEPTIONS: &[(u32, &str)] = &[
    (4, "Warp Illegal Instruction"), (5, "Warp Out of range Address"), (6, "Warp Misaligned Address"),
    (7, "Warp Invalid Address Space"), (8, "Warp Invalid PC"), (9, "Warp Hardware Stack Overflow"),
    (10, "Device Illegal Address"), (12, "Warp Assert"), (14, "Warp Illegal Address"),
    (17, "Cluster Out of Range Address"), (18, "Cluster Target Block Not Present"),
    (19, "Warp Stack Canary"), (20, "Warp Tensor Memory Access Check"), (21, "Warp Tensor Memory Leak"),
    (22, "Warp Call Requires Newer Driver"), (23, "Warp Misaligned PC"), (24, "Warp PC Overflow"),
    (25, "Warp Misaligned Register"), (26, "Warp Illegal Instruction Encoding"),
    (27, "Warp Illegal Instruction Parameter"), (28, "Warp Out of Range Register"),
    (29, "Warp Illegal Constant Address Access"), (30, "Warp MMU Fault"),
    (31, "Warp Barrier Arrival Mismatch"), (32, "Warp Shared Memory Issue"),
    (33, "Warp API Stack Error"), (34, "Warp Block Not Present"), (35, "Warp User Stack Overflow"),
];

#[derive(Serialize)]
pub(crate) struct Crash {
    pub(super) devices: Vec<Device>,
    /// `None` for a core that was asked for, and not caused by an exception.
    pub(super) exception: Option<Exception>,
    /// `None` also if the thread had exited by the time that the GPU stopped.
    pub(super) thread: Option<Faulting>,
    /// The other threads, the largest group first.
    pub(super) groups: Vec<Group>,
    /// Whether parts of the core could not be read.
    pub(crate) partial: bool,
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
    pub(super) frames: Vec<Frame>,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    pub(super) name: Option<String>,
    pub(super) grid_id: u64,
    pub(super) grid_size: Triple,
    pub(super) block_size: Triple,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct ThreadIndex {
    pub(super) block: Triple,
    pub(super) thread: Triple,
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
    pub(super) tally: Tally,
}

#[derive(Serialize)]
pub(super) struct Tally {
    pub(super) threads: u64,
    /// How many of them have an exception too.
    pub(super) faulting: u64,
    pub(super) first: ThreadIndex,
    pub(super) last: ThreadIndex,
}

/// One pass over all the threads, which keeps a few numbers for each instruction that has any.
#[derive(Default)]
struct Census {
    faulting: Option<Thread>,
    faulting_sm: Option<Sm>,
    /// By device, grid and address.
    groups: BTreeMap<(u32, u64, Address), (Grid, Tally)>,
}

impl Census {
    fn count(&mut self, thread: Thread) {
        // A lane with an exception of its own, or else an active one of a warp that has one.
        let blame = |it: &Thread| {
            let (own, active) = (it.lane.exception != 0, it.warp.is_active(&it.lane));
            (own || active && it.warp.error_pc.is_some()).then_some((own, active))
        };
        let is_likelier = blame(&thread) > self.faulting.as_ref().and_then(blame);
        let Some(other) = (if is_likelier { self.faulting.replace(thread) } else { Some(thread) })
        else {
            return;
        };
        let index = ThreadIndex { block: other.block.index, thread: other.lane.thread };
        let empty = (other.grid, Tally { threads: 0, faulting: 0, first: index, last: index });
        let (_, tally) =
            self.groups.entry((other.sm.device, other.grid.id, other.lane.pc)).or_insert(empty);
        tally.threads += 1;
        tally.faulting += u64::from(other.lane.exception != 0);
        (tally.first, tally.last) = (tally.first.min(index), tally.last.max(index));
    }
}

impl Crash {
    /// Also returns where the cubins are in the file. `problem` hears of what cannot be read.
    pub(crate) fn read(
        core: &Core,
        budget: &Budget,
        problem: &mut dyn FnMut(ReadError),
    ) -> (Self, Vec<Span>) {
        let mut seen = HashSet::new();
        let mut problem =
            |error: ReadError| _ = seen.insert(error.to_string()).then(|| problem(error));
        let (mut census, mut modules, mut running) =
            (Census::default(), Vec::new(), HashSet::new());
        for device in &core.devices {
            modules.extend(core.modules(device).map_err(&mut problem).unwrap_or_default());
            let grids = core.grids(device).map_err(&mut problem).unwrap_or_default();
            running.extend(grids.values().map(|grid| grid.module));
            for sm in core.sms(device).map_err(&mut problem).unwrap_or_default() {
                census.faulting_sm = census.faulting_sm.or((sm.exception != 0).then_some(sm));
                core.threads(sm, &grids, &mut |it| {
                    _ = it.map(|it| census.count(it)).map_err(&mut problem)
                });
            }
        }
        let cubins = modules.iter().map(|module| module.span.clone()).collect();
        let modules =
            Modules::new(core, modules, |it| running.contains(&it.handle), budget.clone());

        let thread = census.faulting.as_ref().map(|thread| {
            let callers = core.callers(thread).map_err(&mut problem).unwrap_or_default();
            Faulting {
                kernel: Kernel::of(&modules, thread.sm.device, &thread.grid),
                index: ThreadIndex { block: thread.block.index, thread: thread.lane.thread },
                warp: thread.warp.id,
                lane: thread.lane.id,
                frames: backtrace(core, &modules, thread, &callers),
            }
        });
        let exception = Exception::of(&modules, &census);
        let groups = census.groups.into_iter().map(|((device, _, pc), (grid, tally))| {
            let (kernel, site) =
                (Kernel::of(&modules, device, &grid), modules.sites(device, pc).swap_remove(0));
            Group { device, kernel, pc, site, tally }
        });
        let mut groups: Vec<_> = groups.collect();
        groups.sort_by_key(|group| Reverse(group.tally.threads));
        modules.into_errors().into_iter().for_each(&mut problem);
        (
            Self {
                devices: core.devices.clone(),
                exception,
                thread,
                groups,
                partial: !seen.is_empty(),
            },
            cubins,
        )
    }
}

impl Exception {
    fn of(modules: &Modules, census: &Census) -> Option<Self> {
        let sm = census.faulting.map(|thread| thread.sm).or(census.faulting_sm)?;
        let code = census
            .faulting
            .map(|it| it.lane.exception)
            .filter(|&it| it != 0)
            .unwrap_or(sm.exception);
        let pc = census.faulting.and_then(|thread| thread.warp.error_pc).or(sm.error_pc);
        let name = EXCEPTIONS.iter().find(|&&(known, _)| known == code).map(|&(_, name)| name);
        let site = pc.map(|pc| modules.sites(sm.device, pc).swap_remove(0)).unwrap_or_default();
        Some(Self { code, name, device: sm.device, sm: sm.id, pc, site })
    }
}

impl Kernel {
    fn of(modules: &Modules, device: u32, grid: &Grid) -> Self {
        let function = modules.at(device, grid.entry).and_then(|it| it.function_at(grid.entry));
        let name = function.map(|function| function.name.clone());
        Self { name, grid_id: grid.id, grid_size: grid.blocks, block_size: grid.threads }
    }
}
