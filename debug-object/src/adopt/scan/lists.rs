//! Lists of locations and of ranges. Only units say where these start, and GCC puts other data
//! between them, so they are read as they are reached.

use std::mem;

use gimli::constants::*;

use super::cursor::{Cursor, Result};
use super::expression;
use super::state::ScanState;
use super::unit::Unit;
use crate::linked::DwarfSection;

/// Reads the lists that the unit's entries named, each to its end.
pub(super) fn scan<'a>(unit: &mut Unit<'a>, state: &mut ScanState<'a>) -> Result {
    let locations = (unit.location_section(), mem::take(&mut unit.locations));
    let ranges = (unit.range_section(), mem::take(&mut unit.ranges));
    for (section, mut lists) in [locations, ranges] {
        for index in lists.indexes {
            let mut entry = unit.entry(state, section, lists.base, index, unit.width)?;
            lists.offsets.push(entry.fixed(unit.width)?.saturating_add(lists.base.unwrap_or(0)));
        }
        for offset in lists.offsets {
            if state.is_marked(section, offset) {
                continue;
            }
            let start = state.cursor(section, offset);
            let mut input = start;
            while let Some(has_location) = entry(&mut input, unit)? {
                if has_location {
                    let length = if unit.version < 5 { input.fixed(2)? } else { input.leb()? };
                    expression::scan(input.split(length)?, unit, state)?;
                }
            }
            state.mark(section, start.position);
            let left = state.list_budget.checked_sub(input.position - start.position);
            state.list_budget = left.ok_or_else(|| start.error("too many lists overlap"))?;
        }
    }
    Ok(())
}

/// Reads an entry's addresses, and says whether an expression follows. `None` ends the list.
fn entry(input: &mut Cursor<'_>, unit: &mut Unit<'_>) -> Result<Option<bool>> {
    let is_location = matches!(input.source, DwarfSection::Loc | DwarfSection::LocLists);
    if unit.version < 5 {
        return Ok(match (input.fixed(8)?, input.fixed(8)?) {
            (0, 0) => None,
            (start, _) => Some(is_location && start != u64::MAX),
        });
    }
    let (start, number) = (*input, input.byte()?);
    // Range lists number their entries alike, but have none for the default.
    let is_shifted = !is_location && number >= DW_LLE_default_location.0;
    let kind = DwLle(number.saturating_add(is_shifted.into()));
    match kind {
        DW_LLE_end_of_list => return Ok(None),
        DW_LLE_base_addressx => unit.addresses.uses(input.leb()?),
        DW_LLE_startx_endx => unit.addresses.uses(input.leb()?.max(input.leb()?)),
        DW_LLE_startx_length => _ = (unit.addresses.uses(input.leb()?), input.leb()?),
        DW_LLE_offset_pair => _ = (input.leb()?, input.leb()?),
        DW_LLE_GNU_view_pair if is_location => _ = (input.leb()?, input.leb()?),
        DW_LLE_default_location => {}
        DW_LLE_base_address => input.skip(8)?,
        DW_LLE_start_end => input.skip(16)?,
        DW_LLE_start_length => _ = (input.skip(8)?, input.leb()?),
        _ => return Err(start.error(format_args!("the list entry {number:#x} is unknown"))),
    }
    let is_range =
        ![DW_LLE_base_addressx, DW_LLE_base_address, DW_LLE_GNU_view_pair].contains(&kind);
    Ok(Some(is_location && is_range))
}
