//! The rows of the core's tables, as far as they are needed.

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;
use serde::Serialize;

use super::sections::Row;
use crate::container::Span;
use crate::input::ReadError;

/// An index or a size in three dimensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Triple(pub(crate) [u32; 3]);

impl Triple {
    fn read(fields: &mut Cursor) -> Result<Self, ReadError> {
        Ok(Self([fields.u32()?, fields.u32()?, fields.u32()?]))
    }
}

/// `x` counts fastest.
impl Ord for Triple {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.iter().rev().cmp(other.0.iter().rev())
    }
}

impl PartialOrd for Triple {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Device {
    pub(crate) id: u32,
    pub(crate) name: Option<String>,
    pub(crate) gpu: Option<String>,
    #[serde(skip)]
    pub(super) row: Row,
}

/// A cubin at its addresses on one device.
pub(crate) struct Module {
    pub(crate) device: u32,
    pub(crate) handle: u64,
    pub(crate) span: Span,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct Grid {
    pub(crate) id: u64,
    pub(super) context: u64,
    pub(crate) entry: Address,
    pub(crate) module: u64,
    /// Where in constant bank 0 the kernel's arguments start.
    pub(super) parameters: u64,
    pub(crate) blocks: Triple,
    pub(crate) threads: Triple,
    pub(super) windows: Windows,
    pub(super) row: Row,
}

impl Grid {
    pub(super) fn read(row: Row, fields: &mut Cursor) -> Result<Self, ReadError> {
        let (id, context, _function) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (entry, module, _parent) = (Address(fields.u64()?), fields.u64()?, fields.u64()?);
        let (parameters, _type_origin_status_registers) = (fields.u64()?, fields.take(16)?);
        let (blocks, threads) = (Triple::read(fields)?, Triple::read(fields)?);
        let windows = Windows::default();
        Ok(Self { id, context, entry, module, parameters, blocks, threads, windows, row })
    }
}

/// Where shared and local memory appear among generic addresses.
#[derive(Clone, Copy, Default)]
pub(super) struct Windows {
    pub(super) shared: u64,
    pub(super) local: u64,
}

/// A multiprocessor. Newer drivers keep an exception here, since the warp that raised it may be gone.
#[derive(Clone, Copy)]
pub(crate) struct Sm {
    pub(crate) device: u32,
    pub(crate) id: u32,
    pub(crate) exception: u32,
    pub(crate) error_pc: Option<Address>,
    pub(super) row: Row,
}

impl Sm {
    pub(super) fn read(device: u32, row: Row, fields: &mut Cursor) -> Result<Self, ReadError> {
        let (id, _padding) = (fields.u32()?, fields.u32()?);
        let (exception, has_pc) = (fields.u32().unwrap_or(0), fields.u32().is_ok_and(|it| it != 0));
        let error_pc = fields.u64().ok().filter(|_| has_pc).map(Address);
        Ok(Self { device, id, exception, error_pc, row })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(super) grid: u64,
    pub(crate) index: Triple,
    pub(super) row: Row,
}

impl Block {
    pub(super) fn read(row: Row, fields: &mut Cursor) -> Result<Self, ReadError> {
        Ok(Self { grid: fields.u64()?, index: Triple::read(fields)?, row })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Warp {
    pub(crate) id: u32,
    /// The instruction that raised an exception. The lanes may have run on since.
    pub(crate) error_pc: Option<Address>,
    /// Whether it stopped at `__trap()` or `__brkpt()`, which raise no exception.
    pub(crate) trapped: bool,
    valid: u32,
    active: u32,
    pub(super) row: Row,
}

impl Warp {
    pub(super) fn read(row: Row, fields: &mut Cursor) -> Result<Self, ReadError> {
        let (error_pc, id, valid, active) =
            (fields.u64()?, fields.u32()?, fields.u32()?, fields.u32()?);
        let (trapped, has_pc) = (fields.u32()? != 0, fields.u32()? != 0);
        Ok(Self { id, error_pc: has_pc.then_some(Address(error_pc)), trapped, valid, active, row })
    }

    pub(super) fn threads(&self) -> usize {
        self.valid.count_ones() as usize
    }

    /// Whether the lane has a thread that has yet to exit.
    pub(super) fn is_valid(&self, lane: &Lane) -> bool {
        self.valid.unbounded_shr(lane.id) & 1 != 0
    }

    /// False for a lane that has diverged, and waits its turn.
    pub(crate) fn is_active(&self, lane: &Lane) -> bool {
        self.active.unbounded_shr(lane.id) & 1 != 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Lane {
    pub(crate) pc: Address,
    pub(crate) id: u32,
    /// In its block.
    pub(crate) thread: Triple,
    /// Zero for none.
    pub(crate) exception: u32,
    pub(super) calls: u32,
    pub(super) row: Row,
}

impl Lane {
    pub(super) fn read(row: Row, fields: &mut Cursor) -> Result<Self, ReadError> {
        let (pc, _offset, id) = (Address(fields.u64()?), fields.u64()?, fields.u32()?);
        Ok(Self {
            pc,
            id,
            thread: Triple::read(fields)?,
            exception: fields.u32()?,
            calls: fields.u32()?,
            row,
        })
    }
}
