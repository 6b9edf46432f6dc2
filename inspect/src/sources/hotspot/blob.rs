//! A *blob* is what a block of the code cache holds: a header, code, and data about the code. One
//! that was compiled from a Java method is an *nmethod*.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::object::Object;
use super::tables::Tables;

const NMETHOD_NAMES: [&[u8]; 2] = [b"nmethod", b"native nmethod"];
/// An nmethod's state until its code has been copied in.
const NOT_INSTALLED: u64 = 0xff;
const MAX_NAME: u64 = 1024;

/// Enough to tell a blob from the next one in its place.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Blob {
    pub(super) header: Address,
    pub(super) code: Range<Address>,
    pub(super) kind: BlobKind,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum BlobKind {
    Nmethod { method: Address, compile_id: u64 },
    Other { name: Arc<[u8]> },
}

/// Blobs' names by their addresses. Most blobs share one of a few.
pub(super) type Names = HashMap<Address, Option<Arc<[u8]>>>;

pub(super) struct BlobLayout {
    /// A block has a header of its own before the blob's.
    block_header_size: u64,
    is_used: u64,
    name: u64,
    size: u64,
    code: CodeBounds,
    /// An nmethod's header is the longest.
    header_size: u64,
    method: u64,
    compile_id: u64,
    state: u64,
}

/// The two fields that say where the code is.
enum CodeBounds {
    /// Up to JDK 22.
    Pointers(u64, u64),
    Offsets(u64, u64),
}

impl BlobLayout {
    pub(super) fn new(tables: &Tables) -> Result<Self, ReadError> {
        let code = match tables.offset("CodeBlob::_code_begin") {
            Ok(begin) => CodeBounds::Pointers(begin, tables.offset("CodeBlob::_code_end")?),
            Err(_) => CodeBounds::Offsets(
                tables.offset("CodeBlob::_code_offset")?,
                tables.offset("CodeBlob::_data_offset")?,
            ),
        };
        let method = tables.offset("CompiledMethod::_method");
        Ok(Self {
            block_header_size: tables.size("HeapBlock")?,
            is_used: tables.offset("HeapBlock::Header::_used")?,
            name: tables.offset("CodeBlob::_name")?,
            size: tables.offset("CodeBlob::_size")?,
            code,
            header_size: tables.size("nmethod")?,
            method: method.or_else(|_| tables.offset("nmethod::_method"))?,
            compile_id: tables.offset("nmethod::_compile_id")?,
            state: tables.offset("nmethod::_state")?,
        })
    }

    /// `None` if the block is free, or its blob is half built or dead.
    pub(super) fn read(
        &self,
        memory: &dyn Memory,
        block: &Range<Address>,
        names: &mut Names,
    ) -> Option<Blob> {
        let skip = self.block_header_size;
        let length = (skip + self.header_size).min(block.end.0 - block.start.0);
        let copy = Object::read(memory, block.start, length)?;
        copy.unsigned(self.is_used, 1).filter(|&is_used| is_used == 1)?;
        let number = |field, width| copy.unsigned(skip + field, width);
        let pointer = |field| copy.pointer(skip + field);

        let header = block.start + skip;
        let code = match self.code {
            CodeBounds::Pointers(begin, end) => pointer(begin)?..pointer(end)?,
            CodeBounds::Offsets(begin, end) => header + number(begin, 4)?..header + number(end, 4)?,
        };
        let end = header + number(self.size, 4)?;
        if !([block.start, code.start, code.end, end, block.end].is_sorted()) || code.is_empty() {
            return None;
        }

        let read_name = |&at: &Address| memory.c_string(at, &mut Budget::new(MAX_NAME)).ok();
        let name = names.entry(pointer(self.name)?);
        let name = name.or_insert_with_key(|at| read_name(at).map(Arc::from)).clone()?;
        let kind = if NMETHOD_NAMES.contains(&&*name) {
            number(self.state, 1).filter(|&state| state != NOT_INSTALLED)?;
            let compile_id = number(self.compile_id, 4)?;
            BlobKind::Nmethod { method: pointer(self.method)?, compile_id }
        } else {
            BlobKind::Other { name }
        };
        Some(Blob { header, code, kind })
    }
}
