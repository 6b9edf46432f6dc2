//! Expressions, a few of whose operations name an entry by its offset in `.debug_info`.

use gimli::constants::*;

use super::cursor::{Cursor, Result};
use super::state::ScanState;
use super::unit::Unit;
use crate::linked::DwarfSection;

pub(super) fn scan<'a>(
    mut input: Cursor<'a>,
    unit: &mut Unit<'a>,
    state: &mut ScanState<'a>,
) -> Result {
    while !input.is_empty() {
        let (start, operation) = (input, DwOp(input.byte()?));
        let is_among = |first: DwOp, last: DwOp| (first..=last).contains(&operation);
        match operation {
            DW_OP_call_ref | DW_OP_GNU_variable_value => {
                state.link(&mut input, unit.reference_width(), DwarfSection::Info)?;
            }
            DW_OP_implicit_pointer | DW_OP_GNU_implicit_pointer => {
                state.link(&mut input, unit.reference_width(), DwarfSection::Info)?;
                input.leb()?;
            }
            DW_OP_addrx | DW_OP_constx | DW_OP_GNU_addr_index | DW_OP_GNU_const_index => {
                unit.addresses.uses(input.leb()?);
            }

            DW_OP_const1u | DW_OP_const1s | DW_OP_pick | DW_OP_deref_size | DW_OP_xderef_size => {
                input.skip(1)?;
            }
            DW_OP_const2u | DW_OP_const2s | DW_OP_bra | DW_OP_skip | DW_OP_call2 => {
                input.skip(2)?
            }
            DW_OP_const4u | DW_OP_const4s | DW_OP_call4 | DW_OP_GNU_parameter_ref => {
                input.skip(4)?
            }
            DW_OP_addr | DW_OP_const8u | DW_OP_const8s => input.skip(8)?,
            // An entry value's operand is the length of an expression, which is read on as ours.
            DW_OP_entry_value | DW_OP_GNU_entry_value => _ = input.leb()?,
            DW_OP_constu
            | DW_OP_consts
            | DW_OP_plus_uconst
            | DW_OP_regx
            | DW_OP_fbreg
            | DW_OP_piece
            | DW_OP_convert
            | DW_OP_GNU_convert
            | DW_OP_reinterpret
            | DW_OP_GNU_reinterpret => _ = input.leb()?,
            _ if is_among(DW_OP_breg0, DW_OP_breg31) => _ = input.leb()?,
            DW_OP_bregx | DW_OP_bit_piece | DW_OP_regval_type | DW_OP_GNU_regval_type => {
                _ = (input.leb()?, input.leb()?);
            }
            DW_OP_deref_type | DW_OP_GNU_deref_type | DW_OP_xderef_type => {
                _ = (input.byte()?, input.leb()?);
            }
            DW_OP_implicit_value => {
                let length = input.leb()?;
                input.skip(length)?;
            }
            DW_OP_const_type | DW_OP_GNU_const_type => {
                let (_, length) = (input.leb()?, input.byte()?);
                input.skip(length.into())?;
            }

            DW_OP_deref
            | DW_OP_nop
            | DW_OP_push_object_address
            | DW_OP_form_tls_address
            | DW_OP_call_frame_cfa
            | DW_OP_stack_value
            | DW_OP_GNU_push_tls_address
            | DW_OP_GNU_uninit => {}
            // Arithmetic and the stack's operations, then literals and registers.
            _ if is_among(DW_OP_dup, DW_OP_reg31) => {}
            _ => {
                let cause = format_args!("the operation {:#x} has unknown operands", operation.0);
                return Err(start.error(cause));
            }
        }
    }
    Ok(())
}
