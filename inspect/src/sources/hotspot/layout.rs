//! Where this build of HotSpot keeps all that is read of it.

use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, ReadError};

use super::blob::{Blob, BlobKind, BlobLayout};
use super::heap::HeapLayout;
use super::lines::{LineLayout, Row};
use super::method::MethodLayout;
use super::tables::Tables;

/// The code of one blob.
pub(crate) struct Function {
    pub(crate) name: Vec<u8>,
    pub(crate) code: Range<Address>,
    /// A file, and rows in order of offset.
    pub(crate) lines: Option<(String, Vec<Row>)>,
}

impl Function {
    /// About how many bytes it holds.
    pub(super) fn size(&self) -> usize {
        let lines = self.lines.as_ref().map(|(file, rows)| file.len() + size_of_val(&rows[..]));
        self.name.len() + lines.unwrap_or(0)
    }
}

pub(super) struct Layout {
    pub(super) heap: HeapLayout,
    pub(super) blob: BlobLayout,
    method: MethodLayout,
    /// Names are worth having without them.
    lines: Option<LineLayout>,
}

impl Layout {
    pub(super) fn new(memory: &dyn Memory, tables: &Tables) -> Result<Self, ReadError> {
        Ok(Self {
            heap: HeapLayout::new(tables)?,
            blob: BlobLayout::new(tables)?,
            method: MethodLayout::new(tables)?,
            lines: LineLayout::new(memory, tables).ok(),
        })
    }

    pub(super) fn describe(&self, memory: &dyn Memory, blob: &Blob) -> Option<Function> {
        let code = blob.code.clone();
        match &blob.kind {
            BlobKind::Other { name } => Some(Function { name: name.to_vec(), code, lines: None }),
            BlobKind::Nmethod { method, .. } => {
                let method = self.method.read(memory, *method)?;
                let lines = method.source.and_then(|source| {
                    let rows = self.lines.as_ref()?.rows(memory, blob, &source.line_table)?;
                    Some((source.file, rows))
                });
                Some(Function { name: method.name.into(), code, lines })
            }
        }
    }
}
