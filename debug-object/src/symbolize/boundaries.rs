//! Where along the code the symbolizer's answer can change.

use gimli::{Dwarf, UnitHeader};

use super::Slice;
use crate::Address;

/// Adds the address of each row of a line table, and both ends of each function and inlined call.
pub(super) fn add(dwarf: &Dwarf<Slice<'_>>, found: &mut Vec<Address>) {
    for header in dwarf.units().map_while(Result::ok) {
        // A damaged unit gives fewer answers.
        let _ = add_unit(dwarf, header, found);
    }
}

fn add_unit<'a>(
    dwarf: &Dwarf<Slice<'a>>,
    header: UnitHeader<Slice<'a>>,
    found: &mut Vec<Address>,
) -> gimli::Result<()> {
    let unit = dwarf.unit(header)?;
    if let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) {
        while let Ok(Some((_, row))) = rows.next_row() {
            found.push(Address(row.address()));
        }
    }
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs()? {
        use gimli::{DW_TAG_compile_unit, DW_TAG_inlined_subroutine, DW_TAG_subprogram};
        if [DW_TAG_compile_unit, DW_TAG_subprogram, DW_TAG_inlined_subroutine]
            .contains(&entry.tag())
        {
            let mut ranges = dwarf.die_ranges(&unit, entry)?;
            while let Some(range) = ranges.next()? {
                found.extend([range.begin, range.end].map(Address));
            }
        }
    }
    Ok(())
}
