//! What the GPU held: its threads, their registers and their memory. Nothing here knows of DWARF.

mod rows;
mod sections;
mod thread;

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;

use self::rows::{Block, Lane, Warp, Windows};
pub(crate) use self::rows::{Device, Grid, Module, Sm, Triple};
use self::sections::{Kind, Row, Sections};
use self::thread::GLOBAL;
pub(crate) use self::thread::Thread;
use super::thread_state::{Bank, Space, ThreadState};
use crate::input::{Budget, Memory, ReadError};

const ROW: &str = "a row of a table";

pub struct Core<'a> {
    sections: Sections<'a>,
    pub(crate) devices: Vec<Device>,
}

impl<'a> Core<'a> {
    pub fn open(
        file: Box<dyn Memory + 'a>,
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
        read: impl Fn(Row, &mut Cursor) -> Result<T, ReadError>,
    ) -> Result<Vec<T>, ReadError> {
        let rows = self.sections.rows(parent, kind)?;
        rows.iter().map(|(row, bytes)| read(*row, &mut Cursor::new(ROW, bytes))).collect()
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

    fn sms(&self, device: &Device) -> Result<Vec<Sm>, ReadError> {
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

    /// Gives `visit` each SM with its threads, until that has had enough.
    pub(crate) fn walk(
        &self,
        problem: &mut dyn FnMut(ReadError),
        visit: &mut dyn FnMut(Sm, Vec<Thread>) -> ControlFlow<()>,
    ) {
        for device in &self.devices {
            let grids = self.grids(device).map_err(&mut *problem).unwrap_or_default();
            for sm in self.sms(device).map_err(&mut *problem).unwrap_or_default() {
                let mut threads = Vec::new();
                self.threads(sm, &grids, &mut |it| threads.extend(it.map_err(&mut *problem)));
                if visit(sm, threads).is_break() {
                    return;
                }
            }
        }
    }

    /// Gives `visit` each thread on `sm`, and an error for each table that cannot be read.
    fn threads(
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
        let ((parent, kind), mut bytes) = (bank.locate(thread), [0; 4]);
        let length = self.sections.read_memory(parent, kind, 4 * u64::from(number), &mut bytes)?;
        (length == bytes.len()).then(|| u32::from_le_bytes(bytes))
    }

    /// How many registers of a bank were dumped.
    pub(crate) fn count(&self, thread: &Thread, bank: Bank) -> u64 {
        let (parent, kind) = bank.locate(thread);
        let first = self.sections.children(parent, kind).flatten().next();
        first.map_or(0, |section| (section.span.end - section.span.start) / 4)
    }

    /// What there is of global and managed memory.
    pub(crate) fn allocations(&self) -> impl Iterator<Item = Range<Address>> {
        let sections =
            GLOBAL.into_iter().flat_map(|kind| self.sections.children(Row::default(), kind));
        sections
            .flatten()
            .map(|it| Address(it.address)..Address(it.address) + (it.span.end - it.span.start))
    }

    /// Reads up to the first byte that the core lacks, and returns how many that was.
    pub(crate) fn read_some(
        &self,
        thread: &Thread,
        space: Space,
        address: u64,
        buffer: &mut [u8],
    ) -> usize {
        let piece = |address, buffer: &mut [u8]| {
            let (parent, kinds, at) = thread.locate(space, address);
            kinds.iter().find_map(|&kind| self.sections.read_memory(parent, kind, at, buffer))
        };
        let mut done = 0;
        while let Some(length @ 1..) = piece(address.wrapping_add(done as u64), &mut buffer[done..])
        {
            done += length;
        }
        done
    }
}

/// A thread of a core.
pub(crate) struct Dumped<'a>(pub(crate) &'a Core<'a>, pub(crate) &'a Thread);

impl ThreadState for Dumped<'_> {
    fn pc(&self) -> Address {
        self.1.lane.pc
    }

    fn callers(&self) -> Option<Vec<Address>> {
        self.0.callers(self.1).ok()
    }

    fn indices(&self) -> Option<[[u32; 3]; 4]> {
        let Thread { grid, block, lane, .. } = self.1;
        Some([lane.thread.0, block.index.0, grid.threads.0, grid.blocks.0])
    }

    fn register(&self, bank: Bank, number: u32) -> Option<u32> {
        self.0.register(self.1, bank, number)
    }

    fn read(&self, space: Space, address: u64, into: &mut [u8]) -> usize {
        self.0.read_some(self.1, space, address, into)
    }
}
