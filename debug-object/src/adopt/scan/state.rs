//! What the scan has found so far.

use super::cursor::{Cursor, Result};
use crate::linked::{DwarfSection, Merger, Reference};

type PerSection<T> = [T; DwarfSection::ALL.len()];
type References = Vec<(DwarfSection, Reference)>;
type Lengths = Vec<(DwarfSection, usize)>;

pub(super) struct ScanState<'a> {
    dwarf: &'a Merger,
    references: References,
    /// The sections whose length must change, so that a neighbour's can follow.
    lengths: Lengths,
    /// A bit for each byte at which an entry, a table or a list starts.
    starts: PerSection<Vec<u64>>,
    /// Places that must turn out to be such a start: who points there, and where that is.
    expected: Vec<(Cursor<'a>, DwarfSection, u64)>,
    /// How many more bytes of lists may be read. Lists can overlap, and so add up to any size.
    pub(super) list_budget: usize,
}

impl<'a> ScanState<'a> {
    pub(super) fn new(dwarf: &'a Merger) -> Self {
        use DwarfSection::{Loc, LocLists, Ranges, RngLists};
        let lists = [Loc, LocLists, Ranges, RngLists].map(|section| dwarf.bytes(section).len());
        Self {
            dwarf,
            references: Vec::with_capacity(32),
            lengths: Vec::new(),
            starts: PerSection::default(),
            expected: Vec::with_capacity(32),
            list_budget: lists.iter().sum::<usize>() * 4,
        }
    }

    pub(super) fn cursor(&self, section: DwarfSection, position: u64) -> Cursor<'a> {
        let position = usize::try_from(position).unwrap_or(usize::MAX);
        Cursor::new(section, self.dwarf.bytes(section)).at(position)
    }

    pub(super) fn size(&self, section: DwarfSection) -> u64 {
        self.dwarf.bytes(section).len() as u64
    }

    /// Calls `scan` with the offset, the body and the offset width of each record in `section`.
    pub(super) fn records(
        &mut self,
        section: DwarfSection,
        mut scan: impl FnMut(&mut Self, usize, Cursor<'a>, u8) -> Result,
    ) -> Result {
        let mut rest = self.cursor(section, 0);
        while !rest.is_empty() {
            let start = rest.position;
            // Padding at the end would hide whatever is put after it.
            if rest.rest().iter().all(|&byte| byte == 0) {
                self.set_length(section, start);
                break;
            }
            let (body, width) = rest.record()?;
            scan(self, start, body, width)?;
        }
        Ok(())
    }

    pub(super) fn set_length(&mut self, section: DwarfSection, length: usize) {
        self.lengths.push((section, length));
    }

    /// Reads the offset of a table's contents, which may be empty and so lie at the section's end.
    pub(super) fn base(&mut self, at: &mut Cursor<'a>, width: u8, to: DwarfSection) -> Result<u64> {
        let field = *at;
        let offset = at.fixed(width)?;
        if offset > self.size(to) || self.size(to) == 0 {
            return Err(field.error(format_args!("{offset:#x} is outside {to}")));
        }
        let reference = Reference { offset: field.position as u32, width, target: to };
        self.references.push((field.source, reference));
        Ok(offset)
    }

    /// Reads an offset into the section `to`.
    pub(super) fn offset(
        &mut self,
        at: &mut Cursor<'a>,
        width: u8,
        to: DwarfSection,
    ) -> Result<u64> {
        let field = *at;
        match self.base(at, width, to)? {
            end if end == self.size(to) => {
                Err(field.error(format_args!("{end:#x} is outside {to}")))
            }
            offset => Ok(offset),
        }
    }

    /// Reads the offset of something whose start is, or will be, [marked](Self::mark).
    pub(super) fn link(&mut self, at: &mut Cursor<'a>, width: u8, to: DwarfSection) -> Result {
        let field = *at;
        let offset = self.offset(at, width, to)?;
        self.expect(field, to, offset);
        Ok(())
    }

    pub(super) fn expect(&mut self, field: Cursor<'a>, section: DwarfSection, offset: u64) {
        if !self.is_marked(section, offset) {
            self.expected.push((field, section, offset));
        }
    }

    /// Notes that something starts at `offset`, which is inside `section`.
    pub(super) fn mark(&mut self, section: DwarfSection, offset: usize) {
        let bits = &mut self.starts[section as usize];
        if bits.is_empty() {
            *bits = vec![0; self.dwarf.bytes(section).len() / 64 + 1];
        }
        bits[offset / 64] |= 1 << (offset % 64);
    }

    pub(super) fn is_marked(&self, section: DwarfSection, offset: u64) -> bool {
        let word = self.starts[section as usize].get((offset / 64) as usize);
        word.is_some_and(|word| word >> (offset % 64) & 1 != 0)
    }

    /// A last string without its end would run on into a neighbour's.
    pub(super) fn check_strings(&self) -> Result {
        for section in [DwarfSection::Str, DwarfSection::LineStr] {
            if self.dwarf.bytes(section).last().is_some_and(|&last| last != 0) {
                return Err(self.cursor(section, self.size(section)).error("a string has no end"));
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<(References, Lengths)> {
        let mut expected = self.expected.iter();
        if let Some((field, to, offset)) = expected.find(|it| !self.is_marked(it.1, it.2)) {
            return Err(field.error(format_args!("nothing starts at {offset:#x} in {to}")));
        }
        // Lists that share a tail were read twice, and a field must move only once.
        self.references.sort_by_key(|(section, reference)| (*section, reference.offset));
        self.references.dedup_by_key(|(section, reference)| (*section, reference.offset));
        Ok((self.references, self.lengths))
    }
}
