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
use object::{LittleEndian as LE, U32, U64, pod};

use super::Elf;
use super::write::FileHeader;
use crate::Address;

impl Elf {
    /// Copies a [packed](Self::pack) file so that lldb files none of it under an address for which
    /// `is_taken` holds, nor under the start of one of this file's sections.
    #[doc(hidden)]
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

        let (table, entry_size) = (self.bytes.len().next_multiple_of(8), size_of::<Segment>());
        let mut bytes = Vec::with_capacity(table + segments.len() * entry_size);
        bytes.extend_from_slice(&self.bytes);
        bytes.resize(table, 0);
        for range in &segments {
            bytes.extend_from_slice(pod::bytes_of(&segment(range)));
        }
        if let Ok((header, _)) = pod::from_bytes_mut::<FileHeader>(&mut bytes) {
            header.e_phoff.set(LE, table as u64);
            header.e_phentsize.set(LE, entry_size as u16);
            header.e_phnum.set(LE, segments.len() as u16);
        }
        Self { bytes: Arc::new(bytes), regions: self.regions.clone() }
    }
}

type Segment = ProgramHeader64<LE>;

fn segment(range: &Range<u64>) -> Segment {
    Segment {
        p_type: U32::new(LE, elf::PT_LOAD),
        p_flags: U32::new(LE, elf::PF_R | elf::PF_W | elf::PF_X),
        p_offset: U64::default(),
        p_vaddr: U64::new(LE, range.start),
        p_paddr: U64::new(LE, range.start),
        p_filesz: U64::default(),
        p_memsz: U64::new(LE, range.end - range.start),
        p_align: U64::new(LE, 1),
    }
}
