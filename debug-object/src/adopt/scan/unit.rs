//! What is known about the unit being scanned.
//!
//! DWARF 5 reaches strings, addresses and lists by an index into a table, whose *base* is an
//! attribute of the unit. Only the base moves. But without one, readers assume the start of the
//! section, which will be someone else's.

use super::cursor::{Cursor, Result};
use super::state::ScanState;
use crate::linked::DwarfSection;

/// A unit's use of one table.
#[derive(Default)]
pub(super) struct Indexed {
    pub(super) base: Option<u64>,
    highest: Option<u64>,
}

impl Indexed {
    pub(super) fn uses(&mut self, index: u64) {
        self.highest = self.highest.max(Some(index));
    }
}

/// A unit's use of one kind of list.
#[derive(Default)]
pub(super) struct Lists {
    pub(super) base: Option<u64>,
    pub(super) offsets: Vec<u64>,
    pub(super) indexes: Vec<u64>,
}

pub(super) struct Unit<'a> {
    /// At the start of its header, and ending where it does.
    pub(super) whole: Cursor<'a>,
    pub(super) version: u8,
    /// The width of an offset: 4 or 8.
    pub(super) width: u8,
    pub(super) strings: Indexed,
    pub(super) addresses: Indexed,
    pub(super) locations: Lists,
    pub(super) ranges: Lists,
}

impl<'a> Unit<'a> {
    pub(super) fn new(whole: Cursor<'a>, version: u8, width: u8) -> Self {
        let (strings, addresses, locations, ranges) = Default::default();
        Self { whole, version, width, strings, addresses, locations, ranges }
    }

    /// The width of an offset into `.debug_info`, which in DWARF 2 is that of an address.
    pub(super) fn reference_width(&self) -> u8 {
        if self.version == 2 { 8 } else { self.width }
    }

    pub(super) fn location_section(&self) -> DwarfSection {
        if self.version < 5 { DwarfSection::Loc } else { DwarfSection::LocLists }
    }

    pub(super) fn range_section(&self) -> DwarfSection {
        if self.version < 5 { DwarfSection::Ranges } else { DwarfSection::RngLists }
    }

    /// A cursor at entry `index` of the table at `base`, whose entries have `size` bytes.
    pub(super) fn entry(
        &self,
        state: &ScanState<'a>,
        section: DwarfSection,
        base: Option<u64>,
        index: u64,
        size: u8,
    ) -> Result<Cursor<'a>> {
        let fail = |what| self.whole.error(format_args!("the unit has {what} {section}"));
        let base = base.ok_or_else(|| fail("no base for its indexes into"))?;
        let offset = base.saturating_add(index.saturating_mul(size.into()));
        let entry = state.cursor(section, offset);
        if entry.rest().len() < size.into() {
            Err(fail("an index past the end of"))
        } else {
            Ok(entry)
        }
    }

    pub(super) fn check_indexes(&self, state: &ScanState<'a>) -> Result {
        let tables = [
            (DwarfSection::StrOffsets, &self.strings, self.width),
            (DwarfSection::Addr, &self.addresses, 8),
        ];
        for (section, table, size) in tables {
            if let Some(highest) = table.highest {
                self.entry(state, section, table.base, highest, size)?;
            }
        }
        Ok(())
    }
}
