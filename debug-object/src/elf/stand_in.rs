//! A copy of a file that lldb can hold while the files that it replaces go.
//!
//! lldb keeps one map from start address to section for the whole process, and on unloading a file
//! erases whatever starts where its sections did. A replacement that starts at the same address
//! vanishes with the old file. But where a file has segments, lldb maps those instead of its
//! sections, and gdb ignores them. So the stand-in is the same file with segments that begin just
//! before the sections. They shadow the last byte of a neighbour, so it must not stay for long.

use std::ops::Range;
use std::sync::Arc;

use object::elf::{self, ProgramHeader64};
use object::{LittleEndian as LE, pod};

use super::Elf;
use super::records::{READ_WRITE, Segment};
use super::write::FileHeader;
use crate::Address;

impl Elf {
    /// Copies a [packed](Self::pack) file so that lldb files none of it under an address for which
    /// `is_taken` holds, nor under the start of one of this file's sections.
    pub fn stand_in(&self, mut is_taken: impl FnMut(Address) -> bool) -> Self {
        let mut segments: Vec<Range<u64>> = Vec::with_capacity(self.regions.len());
        for region in &self.regions {
            let mut before = (0..region.range.start.0).rev();
            let start = before.find(|&start| !is_taken(Address(start))).unwrap_or(0);
            match segments.last_mut() {
                Some(last) if start < last.end => last.end = region.range.end.0,
                _ => segments.push(start..region.range.end.0),
            }
        }

        let table = self.bytes.len().next_multiple_of(8);
        let entry_size = size_of::<ProgramHeader64<LE>>();
        let mut bytes = Vec::with_capacity(table + segments.len() * entry_size);
        bytes.extend_from_slice(&self.bytes);
        bytes.resize(table, 0);
        for range in &segments {
            let (kind, flags) = (elf::PT_LOAD, READ_WRITE | elf::PF_X);
            let segment = Segment { kind, flags, memory: range.clone(), file: 0..0, align: 1 };
            bytes.extend_from_slice(pod::bytes_of(&segment.header()));
        }
        if let Ok((header, _)) = pod::from_bytes_mut::<FileHeader>(&mut bytes) {
            header.e_phoff.set(LE, table as u64);
            header.e_phentsize.set(LE, entry_size as u16);
            header.e_phnum.set(LE, segments.len() as u16);
        }
        Self { bytes: Arc::new(bytes), regions: self.regions.clone() }
    }
}
