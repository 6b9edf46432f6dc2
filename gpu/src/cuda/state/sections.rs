//! The core's sections, which form a tree: `sh_link` names a table, and `sh_info` the row in it that
//! the section belongs to. NVIDIA's `cudacoredump.h` describes them.
//!
//! Every thread has several, so only a small index is kept, and headers are read again on demand.

use jitscope_debug_object::Address;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, pod};

use crate::container::Span;
use crate::input::{Budget, Memory, ReadError};

const HEADER_SIZE: u64 = size_of::<SectionHeader64<LE>>() as u64;
const CUT_SHORT: ReadError = ReadError::Truncated("the CUDA core");

/// Far more than the SMs of a device or the frames of a thread, and only modules come near it.
const MAX_TABLE: u64 = 1 << 20;

/// A section's type, less `SHT_LOUSER`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Managed = 1,
    Global = 2,
    Local = 3,
    Shared = 4,
    Registers = 5,
    RelocatedCubin = 7,
    Calls = 8,
    Devices = 9,
    Contexts = 10,
    Sms = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
    Modules = 16,
    Predicates = 17,
    Parameters = 18,
    UniformRegisters = 19,
    UniformPredicates = 20,
}

/// A row of a table, as the parent of other sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Row {
    table: u32,
    index: u32,
}

pub(super) struct Section {
    index: u32,
    pub(super) span: Span,
    /// Of memory.
    pub(super) address: u64,
    row_size: u64,
}

pub(super) struct Sections<'a> {
    file: Box<dyn Memory + 'a>,
    length: u64,
    headers: u64,
    /// Sorted: the parent, the kind, the section's own index.
    tree: Vec<(Row, u8, u32)>,
    /// `.strtab`, which the tables refer to.
    strings: Option<u64>,
}

impl<'a> Sections<'a> {
    pub(super) fn read(
        file: Box<dyn Memory + 'a>,
        length: u64,
        budget: &mut Budget,
    ) -> Result<Self, ReadError> {
        let header = file.copy(Address::NULL, size_of::<FileHeader64<LE>>() as u64, budget)?;
        let header = FileHeader64::<LE>::parse(&*header)?;
        let mut sections =
            Self { file, length, headers: header.e_shoff(LE), tree: Vec::new(), strings: None };
        if sections.headers == 0 {
            return Err(CUT_SHORT);
        }
        let count = match header.e_shnum(LE) {
            0 => sections.headers(0, 1)?[0].sh_size(LE),
            count => count.into(),
        };
        let count =
            u32::try_from(count).ok().filter(|_| count <= length / HEADER_SIZE).ok_or(CUT_SHORT)?;
        sections.tree.reserve_exact(budget.spend(u64::from(count) * 16)? / 16);

        let names = match header.e_shstrndx(LE) {
            elf::SHN_XINDEX => sections.headers(0, 1)?[0].sh_link(LE),
            index => index.0.into(),
        };

        let mut room = Some(length);
        for first in (0..count).step_by(1024) {
            for (index, header) in
                (first..).zip(sections.headers(first, (count - first).min(1024))?)
            {
                let (offset, size) = (header.sh_offset(LE), header.sh_size(LE));
                if header.sh_type(LE) == elf::SHT_STRTAB {
                    let holds_names = index == names;
                    if !holds_names || sections.strings.is_none() {
                        sections.strings = Some(offset);
                    }
                } else if let Some(kind @ 1..0x100) =
                    header.sh_type(LE).0.checked_sub(elf::SHT_LOUSER)
                {
                    let parent = Row { table: header.sh_link(LE), index: header.sh_info(LE) };
                    sections.tree.push((parent, kind as u8, index));
                    room = room.and_then(|room| {
                        room.checked_sub(size * u64::from(sections.holds(offset, size)))
                    });
                }
            }
        }
        // Tables that share their bytes could make a small file take any time to read.
        room.ok_or(ReadError::Not("a sound CUDA core: its sections overlap"))?;
        sections.tree.sort_unstable();
        Ok(sections)
    }

    fn holds(&self, offset: u64, size: u64) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.length)
    }

    fn headers(&self, first: u32, count: u32) -> Result<Vec<SectionHeader64<LE>>, ReadError> {
        let mut bytes = vec![0; count as usize * HEADER_SIZE as usize];
        let start = Address(self.headers) + u64::from(first) * HEADER_SIZE;
        self.file.read(start, &mut bytes).or(Err(CUT_SHORT))?;
        Ok(pod::slice_from_all_bytes(&bytes).or(Err(CUT_SHORT))?.to_vec())
    }

    pub(super) fn children(
        &self,
        parent: Row,
        kind: Kind,
    ) -> impl Iterator<Item = Result<Section, ReadError>> {
        let key = (parent, kind as u8);
        let first = self.tree.partition_point(|&(parent, kind, _)| (parent, kind) < key);
        let children =
            self.tree[first..].iter().take_while(move |&&(parent, kind, _)| (parent, kind) == key);
        children.map(|&(.., index)| {
            let header = self.headers(index, 1)?[0];
            let (offset, size) = (header.sh_offset(LE), header.sh_size(LE));
            let span = self.holds(offset, size).then(|| offset..offset + size).ok_or(CUT_SHORT)?;
            Ok(Section {
                index,
                span,
                address: header.sh_addr(LE),
                row_size: header.sh_entsize(LE),
            })
        })
    }

    /// The rows of `parent`'s table of a kind. They grow with the driver's version.
    pub(super) fn rows(&self, parent: Row, kind: Kind) -> Result<Vec<(Row, Vec<u8>)>, ReadError> {
        let Some(table) = self.children(parent, kind).next().transpose()? else {
            return Ok(Vec::new());
        };
        let size = table.span.end - table.span.start;
        if size > 0 && (size > MAX_TABLE || table.row_size < 8 || size % table.row_size != 0) {
            return Err(ReadError::Not("a sound CUDA core: a table has an impossible size"));
        }
        let bytes = self.bytes(&table.span, &mut Budget::new(MAX_TABLE))?;
        let rows = (0..).zip(bytes.chunks(table.row_size.max(1) as usize));
        Ok(rows.map(|(index, row)| (Row { table: table.index, index }, row.to_vec())).collect())
    }

    pub(super) fn bytes(&self, span: &Span, budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        self.file.copy(Address(span.start), span.end - span.start, budget)
    }

    /// Reads from whichever of `parent`'s sections of a kind has `address`, up to its end. Returns
    /// how many bytes that was.
    pub(super) fn read_memory(
        &self,
        parent: Row,
        kind: Kind,
        address: u64,
        buffer: &mut [u8],
    ) -> Option<usize> {
        let rest = self.children(parent, kind).flatten().find_map(|section| {
            let start = section.span.start.checked_add(address.checked_sub(section.address)?)?;
            Some(start..section.span.end).filter(|rest| !rest.is_empty())
        })?;
        let length = (rest.end - rest.start).min(buffer.len() as u64) as usize;
        self.file.read(Address(rest.start), &mut buffer[..length]).ok().map(|()| length)
    }

    pub(super) fn string(&self, offset: u64) -> Option<String> {
        let start = self.strings?.checked_add(offset)?;
        let mut bytes = vec![0; self.length.checked_sub(start)?.min(1024) as usize];
        self.file.read(Address(start), &mut bytes).ok()?;
        let text = bytes.split(|&byte| byte == 0).next().filter(|text| !text.is_empty())?;
        Some(String::from_utf8_lossy(text).into_owned())
    }
}
