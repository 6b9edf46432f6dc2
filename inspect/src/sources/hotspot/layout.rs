//! Where this build of HotSpot keeps all that is read of it.

use std::ops::Range;

use jitscope_debug_object::described::Unwind;
use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::blob::{Blob, BlobKind, BlobLayout};
use super::heap::HeapLayout;
use super::lines::{LineLayout, Row};
use super::method::MethodLayout;
use super::tables::Tables;
use super::unwind::FrameLayout;
use crate::process::Program;

/// The code of one blob.
pub(crate) struct Function {
    pub(crate) name: Vec<u8>,
    pub(crate) code: Range<Address>,
    /// A file, and rows in order of offset.
    pub(crate) lines: Option<(String, Vec<Row>)>,
    /// Both are `None` if it keeps a frame pointer.
    pub(crate) frame_size: Option<u32>,
    pub(crate) unwind: Option<Unwind>,
}

pub(super) struct Layout {
    pub(super) heap: HeapLayout,
    pub(super) blob: BlobLayout,
    method: MethodLayout,
    /// Names are worth having without these two.
    pub(super) lines: Option<LineLayout>,
    frames: Option<FrameLayout>,
}

impl Layout {
    pub(super) fn new(program: &dyn Program, tables: &Tables) -> Result<Self, ReadError> {
        let is_x86_64 = program.machine() == Machine::X86_64;
        Ok(Self {
            heap: HeapLayout::new(tables)?,
            blob: BlobLayout::new(tables)?,
            method: MethodLayout::new(tables)?,
            lines: LineLayout::new(program, tables).ok(),
            frames: FrameLayout::new(program, tables).ok().flatten().filter(|_| is_x86_64),
        })
    }

    pub(super) fn describe(
        &self,
        memory: &dyn Memory,
        blob: &Blob,
        budget: &mut Budget,
    ) -> Option<Function> {
        let (name, lines) = match &blob.kind {
            BlobKind::Other { name } => (name.to_vec(), None),
            BlobKind::Nmethod { method, .. } => {
                let method = self.method.read(memory, *method, budget)?;
                let lines = method.source.and_then(|source| {
                    let rows =
                        self.lines.as_ref()?.rows(memory, blob, &source.line_table, budget)?;
                    Some((source.file, rows))
                });
                (method.name.into(), lines)
            }
        };
        budget.spend(name.len() as u64).ok()?;
        let unwind = self.frames.as_ref().and_then(|frames| frames.rules(blob));
        let frame_size = self.frames.as_ref().and_then(|frames| frames.size(memory, blob));
        Some(Function { name, code: blob.code.clone(), lines, frame_size, unwind })
    }
}
