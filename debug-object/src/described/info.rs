//! A DWARF 4 compilation unit for one function.
//!
//! `.debug_info` is a tree of entries. Each starts with the number of an *abbreviation*, which says
//! in `.debug_abbrev` what kind of entry it is and which values follow.
//!
//! ```text
//! compile_unit
//!   base_type | pointer_type ...
//!   subprogram
//!     formal_parameter | variable ...
//! ```

use gimli::constants::*;

use super::{Function, Type, write};
use crate::debug_object::Draft;
use crate::record::{begin_record, set_length};
use crate::section::DwarfSection;

struct Abbreviation {
    number: u8,
    tag: DwTag,
    children: DwChildren,
    attributes: &'static [&'static [(DwAt, DwForm)]],
}

const NAME: &[(DwAt, DwForm)] = &[(DW_AT_name, DW_FORM_string)];
const CODE: &[(DwAt, DwForm)] = &[(DW_AT_low_pc, DW_FORM_addr), (DW_AT_high_pc, DW_FORM_udata)];
const EXTERNAL: &[(DwAt, DwForm)] = &[(DW_AT_external, DW_FORM_flag_present)];
const PROTOTYPED: &[(DwAt, DwForm)] = &[(DW_AT_prototyped, DW_FORM_flag_present)];
const TYPE: &[(DwAt, DwForm)] = &[(DW_AT_type, DW_FORM_ref4)];
const SIZE: &[(DwAt, DwForm)] = &[(DW_AT_byte_size, DW_FORM_data1)];
const LOCATION: &[(DwAt, DwForm)] = &[(DW_AT_location, DW_FORM_exprloc)];
const ENCODING: &[(DwAt, DwForm)] = &[(DW_AT_encoding, DW_FORM_data1)];
const SOURCE: &[(DwAt, DwForm)] =
    &[(DW_AT_language, DW_FORM_data1), (DW_AT_stmt_list, DW_FORM_sec_offset)];

macro_rules! abbreviations {
    ($($number:literal $name:ident: $tag:ident $children:ident $attributes:tt;)*) => {$(
        const $name: Abbreviation =
            Abbreviation { number: $number, tag: $tag, children: $children, attributes: &$attributes };
    )*};
}

abbreviations! {
    1 UNIT: DW_TAG_compile_unit DW_CHILDREN_yes [NAME, CODE, SOURCE];
    2 UNTYPED_FUNCTION: DW_TAG_subprogram DW_CHILDREN_no [NAME, CODE, EXTERNAL];
    3 VOID_FUNCTION: DW_TAG_subprogram DW_CHILDREN_yes [NAME, CODE, EXTERNAL, PROTOTYPED];
    4 FUNCTION: DW_TAG_subprogram DW_CHILDREN_yes [NAME, CODE, EXTERNAL, PROTOTYPED, TYPE];
    5 PARAMETER: DW_TAG_formal_parameter DW_CHILDREN_no [NAME, TYPE, LOCATION];
    6 LOCAL: DW_TAG_variable DW_CHILDREN_no [NAME, TYPE, LOCATION];
    7 BASE_TYPE: DW_TAG_base_type DW_CHILDREN_no [NAME, ENCODING, SIZE];
    8 POINTER: DW_TAG_pointer_type DW_CHILDREN_no [SIZE];
}

/// Writes the abbreviations that the unit may use.
pub(super) fn write_abbreviations(output: &mut Vec<u8>, function: &Function) {
    let used: &[Abbreviation] = if function.has_types() {
        &[UNIT, VOID_FUNCTION, FUNCTION, PARAMETER, LOCAL, BASE_TYPE, POINTER]
    } else {
        &[UNIT, UNTYPED_FUNCTION]
    };
    // Every number here is below 128, so its LEB128 form is the byte itself.
    for Abbreviation { number, tag, children, attributes } in used {
        output.extend_from_slice(&[*number, tag.0 as u8, children.0]);
        for (attribute, form) in attributes.iter().copied().flatten() {
            output.extend_from_slice(&[attribute.0 as u8, form.0 as u8]);
        }
        output.extend_from_slice(&[0, 0]);
    }
    output.push(0);
}

pub(super) fn write_unit(draft: &mut Draft, function: &Function) {
    let unit = begin_record(&mut draft.buffer);
    draft.buffer.extend_from_slice(&4_u16.to_le_bytes());
    draft.refer(DwarfSection::Abbrev, 0);
    draft.buffer.push(8);

    let file = function.files.first().map_or(function.name.as_bytes(), Vec::as_slice);
    begin_code_entry(&mut draft.buffer, &UNIT, file, function);
    // As C, a debugger lets the user write expressions over the variables.
    draft.buffer.push(DW_LANG_C99.0 as u8);
    draft.refer(DwarfSection::Line, 0);

    let output = &mut draft.buffer;
    if function.has_types() {
        write_typed_function(output, unit, function);
    } else {
        begin_code_entry(output, &UNTYPED_FUNCTION, function.name.as_bytes(), function);
    }
    output.push(0);
    set_length(output, unit);
}

fn write_typed_function(output: &mut Vec<u8>, unit: usize, function: &Function) {
    let mut types: Vec<(Type, [u8; 4])> = Vec::new();
    let mut offset_of = |of: Type| match types.iter().find(|(known, _)| *known == of) {
        Some(&(_, offset)) => offset,
        None => {
            let offset = ((output.len() - unit) as u32).to_le_bytes();
            write_type(output, of);
            types.push((of, offset));
            offset
        }
    };
    let result = function.result.map(&mut offset_of);
    let variables = function.variables.iter().map(|variable| (variable, offset_of(variable.of)));
    let variables: Vec<_> = variables.collect();

    let abbreviation = if result.is_some() { &FUNCTION } else { &VOID_FUNCTION };
    begin_code_entry(output, abbreviation, function.name.as_bytes(), function);
    output.extend(result.iter().flatten());
    for (variable, of) in variables {
        output.push(if variable.is_parameter { PARAMETER.number } else { LOCAL.number });
        write::text(output, variable.name.as_bytes());
        output.extend_from_slice(&of);
        variable.at.write(output);
    }
    output.push(0);
}

/// Starts an entry whose attributes begin with `NAME` and `CODE`.
fn begin_code_entry(output: &mut Vec<u8>, kind: &Abbreviation, name: &[u8], function: &Function) {
    output.push(kind.number);
    write::text(output, name);
    output.extend_from_slice(&function.code.start.0.to_le_bytes());
    write::unsigned(output, function.size());
}

fn write_type(output: &mut Vec<u8>, of: Type) {
    match of.base() {
        Some((name, encoding, size)) => {
            output.push(BASE_TYPE.number);
            write::text(output, name.as_bytes());
            output.extend_from_slice(&[encoding.0, size]);
        }
        None => output.extend_from_slice(&[POINTER.number, 8]),
    }
}
