//! `.debug_abbrev`, which says what attributes each kind of entry has.

use std::ops::Range;

use gimli::constants::*;

use super::cursor::Result;
use super::state::ScanState;
use crate::linked::DwarfSection;

pub(super) struct Abbreviation {
    code: u64,
    pub(super) tag: DwTag,
    pub(super) has_children: bool,
    attributes: Range<usize>,
}

/// Every table in the section, each read once however many units use it.
pub(super) struct Abbreviations {
    /// Each table's offset, and its part of `all`, which is in order of code.
    tables: Vec<(u64, Range<usize>)>,
    all: Vec<Abbreviation>,
    /// Only those that take room in an entry.
    attributes: Vec<(DwAt, DwForm)>,
}

impl Abbreviations {
    pub(super) fn read(state: &mut ScanState<'_>) -> Result<Self> {
        let mut input = state.cursor(DwarfSection::Abbrev, 0);
        let size = input.end();
        let (mut tables, mut all) = (Vec::new(), Vec::with_capacity(size / 12));
        let mut attributes = Vec::with_capacity(size / 2);
        while !input.is_empty() {
            let (offset, first) = (input.position as u64, all.len());
            loop {
                if input.is_empty() {
                    // Debuggers let the end of the section stand for the end of the table.
                    state.set_length(DwarfSection::Abbrev, size + 1);
                    break;
                }
                let code @ 1.. = input.leb()? else { break };
                let (tag, has_children) = (DwTag(narrow(input.leb()?)), input.byte()? != 0);
                let start = attributes.len();
                loop {
                    match (DwAt(narrow(input.leb()?)), DwForm(narrow(input.leb()?))) {
                        (DW_AT_null, DW_FORM_null) => break,
                        (DW_AT_stmt_list | DW_AT_ranges, DW_FORM_implicit_const) => {
                            return Err(input.error("an offset is held in an abbreviation"));
                        }
                        (_, DW_FORM_implicit_const) => _ = input.leb()?,
                        (_, DW_FORM_flag_present) => {}
                        attribute => attributes.push(attribute),
                    }
                }
                let attributes = start..attributes.len();
                all.push(Abbreviation { code, tag, has_children, attributes });
            }
            let table: &mut [Abbreviation] = &mut all[first..];
            table.sort_by_key(|abbreviation| abbreviation.code);
            if table.array_windows().any(|[low, high]| low.code == high.code) {
                return Err(input.error("two abbreviations have one code"));
            }
            tables.push((offset, first..all.len()));
        }
        Ok(Self { tables, all, attributes })
    }

    pub(super) fn table(&self, offset: u64) -> Option<Table<'_>> {
        let index = self.tables.binary_search_by_key(&offset, |(offset, _)| *offset).ok()?;
        Some(Table { own: &self.all[self.tables[index].1.clone()], attributes: &self.attributes })
    }
}

/// Tags, attributes and forms have 16 bits. A wider one becomes a value that nothing has.
pub(super) fn narrow(number: u64) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    own: &'a [Abbreviation],
    attributes: &'a [(DwAt, DwForm)],
}

impl<'a> Table<'a> {
    pub(super) fn get(self, code: u64) -> Option<(&'a Abbreviation, &'a [(DwAt, DwForm)])> {
        // Nearly every producer counts from 1.
        let guess = self.own.get(code.wrapping_sub(1) as usize).filter(|it| it.code == code);
        let search = || Some(&self.own[self.own.binary_search_by_key(&code, |it| it.code).ok()?]);
        let found = guess.or_else(search)?;
        Some((found, &self.attributes[found.attributes.clone()]))
    }
}
