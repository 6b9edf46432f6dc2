//! One attribute's value. Its form says how long it is; where it points may depend on its name.

use gimli::constants::*;

use super::abbreviations::narrow;
use super::cursor::{Cursor, Result};
use super::expression;
use super::state::ScanState;
use super::unit::Unit;
use crate::linked::DwarfSection;

/// On a function, the start of its sequence in the line table.
const LLVM_STMT_SEQUENCE: DwAt = DwAt(0x3e0c);

pub(super) fn scan<'a>(
    input: &mut Cursor<'a>,
    name: DwAt,
    mut form: DwForm,
    unit: &mut Unit<'a>,
    state: &mut ScanState<'a>,
) -> Result {
    while form == DW_FORM_indirect {
        form = DwForm(narrow(input.leb()?));
    }
    let field = *input;
    let mut number = |first: DwForm| input.fixed((form.0 - first.0) as u8 + 1);
    match form {
        DW_FORM_strx1 | DW_FORM_strx2 | DW_FORM_strx3 | DW_FORM_strx4 => {
            unit.strings.uses(number(DW_FORM_strx1)?);
        }
        DW_FORM_addrx1 | DW_FORM_addrx2 | DW_FORM_addrx3 | DW_FORM_addrx4 => {
            unit.addresses.uses(number(DW_FORM_addrx1)?);
        }
        DW_FORM_strx => unit.strings.uses(input.leb()?),
        DW_FORM_addrx | DW_FORM_GNU_addr_index => unit.addresses.uses(input.leb()?),
        DW_FORM_loclistx => unit.locations.indexes.push(input.leb()?),
        DW_FORM_rnglistx => unit.ranges.indexes.push(input.leb()?),

        DW_FORM_strp => _ = state.offset(input, unit.width, DwarfSection::Str)?,
        DW_FORM_line_strp => _ = state.offset(input, unit.width, DwarfSection::LineStr)?,
        DW_FORM_ref_addr => state.link(input, unit.reference_width(), DwarfSection::Info)?,
        DW_FORM_ref1 | DW_FORM_ref2 | DW_FORM_ref4 | DW_FORM_ref8 => {
            within_unit(field, input.fixed(1 << (form.0 - DW_FORM_ref1.0))?, unit, state)?;
        }
        DW_FORM_ref_udata => within_unit(field, input.leb()?, unit, state)?,
        DW_FORM_sec_offset => section_offset(input, name, unit.width, unit, state)?,
        // Before DWARF 4 these two served as offsets, and debuggers still take them so.
        DW_FORM_data4 if is_always_offset(name) => section_offset(input, name, 4, unit, state)?,
        DW_FORM_data8 if is_always_offset(name) => section_offset(input, name, 8, unit, state)?,

        DW_FORM_exprloc | DW_FORM_block | DW_FORM_block1 | DW_FORM_block2 | DW_FORM_block4 => {
            let length = match form {
                DW_FORM_block1 => input.fixed(1)?,
                DW_FORM_block2 => input.fixed(2)?,
                DW_FORM_block4 => input.fixed(4)?,
                _ => input.leb()?,
            };
            let block = input.split(length)?;
            let is_data = [DW_AT_const_value, DW_AT_discr_list, DW_AT_discr_value].contains(&name);
            if form == DW_FORM_exprloc || !is_data {
                expression::scan(block, unit, state)?;
            }
        }

        _ if name == DW_AT_stmt_list || name == DW_AT_ranges => {
            return Err(field.error(format_args!("{name} has the form {form}, which cannot move")));
        }
        DW_FORM_flag_present => {}
        DW_FORM_data1 | DW_FORM_flag => input.skip(1)?,
        DW_FORM_data2 => input.skip(2)?,
        DW_FORM_data4 => input.skip(4)?,
        DW_FORM_data8 | DW_FORM_addr | DW_FORM_ref_sig8 => input.skip(8)?,
        DW_FORM_data16 => input.skip(16)?,
        DW_FORM_sdata | DW_FORM_udata => _ = input.leb()?,
        DW_FORM_string => _ = input.c_string()?,
        _ => return Err(field.error(format_args!("the form {:#x} is not supported", form.0))),
    }
    Ok(())
}

/// Checks a reference that counts from the start of the unit, and so never changes.
pub(super) fn within_unit<'a>(
    field: Cursor<'a>,
    offset: u64,
    unit: &Unit<'a>,
    state: &mut ScanState<'a>,
) -> Result {
    if offset >= unit.whole.rest().len() as u64 {
        return Err(field.error(format_args!("{offset:#x} is outside the unit")));
    }
    state.expect(field, field.source, unit.whole.position as u64 + offset);
    Ok(())
}

/// The attributes that hold a location list if they do not hold an expression.
fn is_location(name: DwAt) -> bool {
    matches!(
        name,
        DW_AT_location
            | DW_AT_frame_base
            | DW_AT_string_length
            | DW_AT_return_addr
            | DW_AT_segment
            | DW_AT_static_link
            | DW_AT_use_location
            | DW_AT_vtable_elem_location
    )
}

/// Whether the attribute cannot be a plain number.
fn is_always_offset(name: DwAt) -> bool {
    is_location(name)
        || matches!(
            name,
            DW_AT_stmt_list
                | DW_AT_ranges
                | DW_AT_macro_info
                | DW_AT_macros
                | DW_AT_GNU_macros
                | DW_AT_GNU_locviews
                | DW_AT_GNU_addr_base
                | DW_AT_GNU_ranges_base
                | LLVM_STMT_SEQUENCE
        )
}

fn section_offset<'a>(
    input: &mut Cursor<'a>,
    name: DwAt,
    width: u8,
    unit: &mut Unit<'a>,
    state: &mut ScanState<'a>,
) -> Result {
    use DwarfSection::*;
    let (locations, ranges) = (unit.location_section(), unit.range_section());
    match name {
        DW_AT_stmt_list => state.link(input, width, Line)?,
        DW_AT_macros | DW_AT_GNU_macros => state.link(input, width, Macro)?,
        DW_AT_macro_info => _ = state.offset(input, width, MacInfo)?,
        DW_AT_GNU_locviews => _ = state.offset(input, width, locations)?,
        LLVM_STMT_SEQUENCE => _ = state.offset(input, width, Line)?,
        DW_AT_ranges | DW_AT_start_scope => {
            unit.ranges.offsets.push(state.offset(input, width, ranges)?);
        }
        _ if is_location(name) || name == DW_AT_data_member_location => {
            unit.locations.offsets.push(state.offset(input, width, locations)?);
        }
        DW_AT_str_offsets_base => unit.strings.base = Some(state.base(input, width, StrOffsets)?),
        DW_AT_addr_base | DW_AT_GNU_addr_base => {
            unit.addresses.base = Some(state.base(input, width, Addr)?);
        }
        DW_AT_loclists_base => unit.locations.base = Some(state.base(input, width, LocLists)?),
        DW_AT_rnglists_base => unit.ranges.base = Some(state.base(input, width, RngLists)?),
        DW_AT_GNU_ranges_base => _ = state.base(input, width, Ranges)?,
        _ => {
            let cause = format_args!("the attribute {:#x} points into an unknown section", name.0);
            return Err(input.error(cause));
        }
    }
    Ok(())
}
