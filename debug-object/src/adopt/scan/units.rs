//! The units of `.debug_info` and `.debug_types`: a header, then a tree of entries.

use gimli::constants::*;

use super::abbreviations::{Abbreviations, Table};
use super::cursor::{Cursor, Result};
use super::state::ScanState;
use super::unit::Unit;
use super::{attribute, lists};
use crate::linked::DwarfSection;

pub(super) fn scan(
    section: DwarfSection,
    abbreviations: &Abbreviations,
    state: &mut ScanState<'_>,
) -> Result {
    state.records(section, |state, start, mut input, width| {
        let mut whole = input;
        whole.position = start;
        let mut unit = Unit::new(whole, input.version(2, &[2, 3, 4, 5])?, width);
        let table = abbreviations.table(header(&mut input, &unit, state)?);
        let table = table.ok_or_else(|| whole.error("the unit has no abbreviations"))?;
        entries(input, table, &mut unit, state)?;
        lists::scan(&mut unit, state)?;
        unit.check_indexes(state)
    })
}

/// Reads what follows the version, and returns the offset of the abbreviations.
fn header<'a>(input: &mut Cursor<'a>, unit: &Unit<'a>, state: &mut ScanState<'a>) -> Result<u64> {
    let (kind, table);
    if unit.version == 5 {
        kind = DwUt(input.byte()?);
        input.address_size()?;
        table = state.offset(input, unit.width, DwarfSection::Abbrev)?;
    } else {
        kind = if input.source == DwarfSection::Types { DW_UT_type } else { DW_UT_compile };
        table = state.offset(input, unit.width, DwarfSection::Abbrev)?;
        input.address_size()?;
    }
    match kind {
        DW_UT_compile | DW_UT_partial => {}
        DW_UT_skeleton => input.skip(8)?,
        DW_UT_type => {
            input.skip(8)?;
            let (field, entry) = (*input, input.fixed(unit.width)?);
            attribute::within_unit(field, entry, unit, state)?;
        }
        _ => return Err(unit.whole.error(format_args!("the unit is of the kind {kind}"))),
    }
    Ok(table)
}

fn entries<'a>(
    mut input: Cursor<'a>,
    table: Table<'_>,
    unit: &mut Unit<'a>,
    state: &mut ScanState<'a>,
) -> Result {
    const ROOTS: [DwTag; 4] =
        [DW_TAG_compile_unit, DW_TAG_partial_unit, DW_TAG_type_unit, DW_TAG_skeleton_unit];
    let mut depth = 0_usize;
    loop {
        let entry = input;
        // A sibling attribute may point at the zero that ends a list of children.
        state.mark(input.source, input.position);
        match input.leb()? {
            0 if depth > 0 => depth -= 1,
            code => {
                let unknown = || entry.error(format_args!("there is no abbreviation {code}"));
                let (abbreviation, attributes) = table.get(code).ok_or_else(unknown)?;
                if ROOTS.contains(&abbreviation.tag) != (depth == 0) {
                    return Err(entry.error(format_args!("{} is out of place", abbreviation.tag)));
                }
                for &(name, form) in attributes {
                    attribute::scan(&mut input, name, form, unit, state)?;
                }
                depth += usize::from(abbreviation.has_children);
            }
        }
        if depth == 0 {
            break;
        }
    }
    if input.rest().iter().any(|&byte| byte != 0) {
        return Err(input.error("entries follow the end of the unit's tree"));
    }
    Ok(())
}
