//! What the GPU held: its threads, their registers and their memory. Nothing here knows of DWARF.

mod rows;
mod sections;

use std::collections::HashMap;

use self::rows::{Block, Lane, Warp, Windows};
pub(crate) use self::rows::{Device, Grid, Module, Sm, Triple};
use self::sections::{Kind, Row, Sections};
use crate::budget::Budget;
use crate::fields::Fields;
use crate::ids::Address;
use crate::memory::Memory;
use crate::read_error::ReadError;

const ROW: &str = "a row of a table";

/// How far the windows onto shared and local memory reach.
const WINDOW_SIZE: u64 = 1 << 24;

pub(crate) struct Core<'a> {
    sections: Sections<'a>,
    pub(crate) devices: Vec<Device>,
}

#[derive(Clone, Copy)]
pub(crate) struct Thread {
    pub(crate) sm: Sm,
    pub(crate) grid: Grid,
    pub(crate) block: Block,
    pub(crate) warp: Warp,
    pub(crate) lane: Lane,
}

/// One address can mean a different byte in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    /// What a plain pointer holds: global memory, with windows onto the next two.
    Generic,
    Shared,
    Local,
    /// A kernel's arguments, at their offsets in constant bank 0.
    Parameter,
}

/// A set of 32-bit registers. The uniform ones belong to the warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bank {
    General,
    Predicate,
    Uniform,
    UniformPredicate,
}

impl<'a> Core<'a> {
    pub(crate) fn open(
        file: &'a dyn Memory,
        length: u64,
        budget: &mut Budget,
    ) -> Result<Self, ReadError> {
        let mut core =
            Self { sections: Sections::read(file, length, budget)?, devices: Vec::new() };
        core.devices = core.table(Row::default(), Kind::Devices, |row, fields| {
            let (name, _chip, gpu, id) =
                (fields.u64()?, fields.u64()?, fields.u64()?, fields.u32()?);
            Ok(Device { id, name: core.sections.string(name), gpu: core.sections.string(gpu), row })
        })?;
        if core.devices.is_empty() {
            Err(ReadError::Not("a CUDA core that lists a device"))
        } else {
            Ok(core)
        }
    }

    fn table<T>(
        &self,
        parent: Row,
        kind: Kind,
        read: impl Fn(Row, &mut Fields) -> Result<T, ReadError>,
    ) -> Result<Vec<T>, ReadError> {
        let rows = self.sections.rows(parent, kind)?;
        rows.iter().map(|(row, bytes)| read(*row, &mut Fields::new(ROW, bytes))).collect()
    }

    pub(crate) fn modules(&self, device: &Device) -> Result<Vec<Module>, ReadError> {
        let mut modules = Vec::new();
        for (context, _) in self.sections.rows(device.row, Kind::Contexts)? {
            for (row, handle) in
                self.table(context, Kind::Modules, |row, it| Ok((row, it.u64()?)))?
            {
                let cubin = self.sections.children(row, Kind::RelocatedCubin).next().transpose()?;
                modules.extend(cubin.map(|it| Module { device: device.id, handle, span: it.span }));
            }
        }
        Ok(modules)
    }

    pub(crate) fn cubin(&self, module: &Module, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        self.sections.bytes(&module.span, budget)
    }

    pub(crate) fn sms(&self, device: &Device) -> Result<Vec<Sm>, ReadError> {
        self.table(device.row, Kind::Sms, |row, fields| Sm::read(device.id, row, fields))
    }

    /// By id.
    pub(crate) fn grids(&self, device: &Device) -> Result<HashMap<u64, Grid>, ReadError> {
        let windows = self.table(device.row, Kind::Contexts, |_, fields| {
            Ok((fields.u64()?, Windows { shared: fields.u64()?, local: fields.u64()? }))
        })?;
        let windows: HashMap<_, _> = windows.into_iter().collect();
        let grids = self.table(device.row, Kind::Grids, Grid::read)?.into_iter();
        let windows = |grid: &Grid| windows.get(&grid.context).copied().unwrap_or_default();
        Ok(grids.map(|grid| (grid.id, Grid { windows: windows(&grid), ..grid })).collect())
    }

    /// Gives `visit` each thread on `sm`, and an error for each table that cannot be read.
    pub(crate) fn threads(
        &self,
        sm: Sm,
        grids: &HashMap<u64, Grid>,
        visit: &mut dyn FnMut(Result<Thread, ReadError>),
    ) {
        fn or_tell<T>(
            rows: Result<Vec<T>, ReadError>,
            visit: &mut dyn FnMut(Result<Thread, ReadError>),
        ) -> Vec<T> {
            rows.map_err(|error| visit(Err(error))).unwrap_or_default()
        }
        for block in or_tell(self.table(sm.row, Kind::Blocks, Block::read), visit) {
            let grid = grids.get(&block.grid).copied().unwrap_or_else(|| {
                visit(Err(ReadError::Not("a sound CUDA core: a block belongs to no grid")));
                Grid { id: block.grid, ..Grid::default() }
            });
            for warp in or_tell(self.table(block.row, Kind::Warps, Warp::read), visit) {
                let mut lanes = or_tell(self.table(warp.row, Kind::Lanes, Lane::read), visit);
                lanes.retain(|lane| warp.is_valid(lane));
                if lanes.len() < warp.threads() {
                    visit(Err(ReadError::Not("a whole CUDA core: a warp lacks some of its lanes")));
                }
                lanes
                    .into_iter()
                    .for_each(|lane| visit(Ok(Thread { sm, grid, block, warp, lane })));
            }
        }
    }

    /// The return addresses, innermost first. The driver has unwound the stack.
    pub(crate) fn callers(&self, thread: &Thread) -> Result<Vec<Address>, ReadError> {
        let mut calls = self.table(thread.lane.row, Kind::Calls, |_, fields| {
            let (_offset, address, level) = (fields.u64()?, fields.u64()?, fields.u32()?);
            Ok((level, Address(address)))
        })?;
        if calls.len() < thread.lane.calls as usize {
            return Err(ReadError::Truncated("the thread's call stack"));
        }
        calls.sort_unstable();
        Ok(calls.into_iter().take(thread.lane.calls as usize).map(|(_, address)| address).collect())
    }

    pub(crate) fn register(&self, thread: &Thread, bank: Bank, number: u32) -> Option<u32> {
        /// `RZ` reads as zero, and is not dumped.
        const ZERO: u32 = 255;
        let (parent, kind) = match bank {
            Bank::General if number == ZERO => return Some(0),
            Bank::General => (thread.lane.row, Kind::Registers),
            Bank::Predicate => (thread.lane.row, Kind::Predicates),
            Bank::Uniform => (thread.warp.row, Kind::UniformRegisters),
            Bank::UniformPredicate => (thread.warp.row, Kind::UniformPredicates),
        };
        let mut bytes = [0; 4];
        self.sections.read_memory(parent, kind, 4 * u64::from(number), &mut bytes)?;
        Some(u32::from_le_bytes(bytes))
    }

    /// `None` if the core does not have all of the range. The driver can be told to dump no memory.
    pub(crate) fn read(
        &self,
        thread: &Thread,
        space: Space,
        address: u64,
        buffer: &mut [u8],
    ) -> Option<()> {
        let Thread { grid, block, lane, .. } = thread;
        let within =
            |base: u64| address.checked_sub(base).filter(|&it| base != 0 && it < WINDOW_SIZE);
        let mut read =
            |parent, kind, address| self.sections.read_memory(parent, kind, address, buffer);
        match (space, within(grid.windows.shared), within(grid.windows.local)) {
            (Space::Shared, ..) => read(block.row, Kind::Shared, address),
            (Space::Local, ..) => read(lane.row, Kind::Local, address),
            (Space::Parameter, ..) => {
                read(grid.row, Kind::Parameters, address.checked_sub(grid.parameters)?)
            }
            (Space::Generic, Some(offset), _) => read(block.row, Kind::Shared, offset),
            (Space::Generic, _, Some(offset)) => read(lane.row, Kind::Local, offset),
            (Space::Generic, ..) => [Kind::Global, Kind::Managed]
                .into_iter()
                .find_map(|kind| read(Row::default(), kind, address)),
        }
    }
}
