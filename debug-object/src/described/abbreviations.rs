//! The kinds of entry that a described function's unit can have.
//!
//! Each entry of `.debug_info` starts with the number of an *abbreviation*, which says in
//! `.debug_abbrev` what kind of entry it is and which values follow.

use gimli::constants::*;

type Attributes = &'static [(DwAt, DwForm)];

const NAME: Attributes = &[(DW_AT_name, DW_FORM_string)];
const CODE: Attributes = &[(DW_AT_low_pc, DW_FORM_addr), (DW_AT_high_pc, DW_FORM_udata)];
const RANGES: Attributes = &[(DW_AT_ranges, DW_FORM_sec_offset)];
const BASE: Attributes = &[(DW_AT_low_pc, DW_FORM_addr)];
const SOURCE: Attributes =
    &[(DW_AT_language, DW_FORM_data1), (DW_AT_stmt_list, DW_FORM_sec_offset)];
const EXTERNAL: Attributes = &[(DW_AT_external, DW_FORM_flag_present)];
const PROTOTYPED: Attributes = &[(DW_AT_prototyped, DW_FORM_flag_present)];
const INLINE: Attributes = &[(DW_AT_inline, DW_FORM_data1)];
const CALL: Attributes = &[
    (DW_AT_abstract_origin, DW_FORM_ref4),
    (DW_AT_call_file, DW_FORM_udata),
    (DW_AT_call_line, DW_FORM_udata),
    (DW_AT_call_column, DW_FORM_udata),
];
const TYPE: Attributes = &[(DW_AT_type, DW_FORM_ref4)];
const PLACE: Attributes = &[(DW_AT_location, DW_FORM_exprloc)];
const PLACES: Attributes = &[(DW_AT_location, DW_FORM_sec_offset)];
const SIZE: Attributes = &[(DW_AT_byte_size, DW_FORM_udata)];
const ENCODING: Attributes = &[(DW_AT_encoding, DW_FORM_data1)];
const OFFSET: Attributes = &[(DW_AT_data_member_location, DW_FORM_udata)];
const COUNT: Attributes = &[(DW_AT_count, DW_FORM_udata)];
const SIGNED: Attributes = &[(DW_AT_const_value, DW_FORM_sdata)];
const UNSIGNED: Attributes = &[(DW_AT_const_value, DW_FORM_udata)];

macro_rules! abbreviations {
    ($($name:ident: $tag:ident $children:ident $attributes:tt;)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum DieKind { $($name,)* }

        const TABLE: &[(DwTag, DwChildren, &[Attributes])] = &[$(($tag, $children, &$attributes),)*];
    };
}

abbreviations! {
    Unit: DW_TAG_compile_unit DW_CHILDREN_yes [NAME, CODE, SOURCE];
    UntypedFunction: DW_TAG_subprogram DW_CHILDREN_no [NAME, CODE, EXTERNAL];
    VoidFunction: DW_TAG_subprogram DW_CHILDREN_yes [NAME, CODE, EXTERNAL, PROTOTYPED];
    Function: DW_TAG_subprogram DW_CHILDREN_yes [NAME, CODE, EXTERNAL, PROTOTYPED, TYPE];
    SplitUnit: DW_TAG_compile_unit DW_CHILDREN_yes [NAME, RANGES, BASE, SOURCE];
    SplitUntypedFunction: DW_TAG_subprogram DW_CHILDREN_no [NAME, RANGES, EXTERNAL];
    SplitVoidFunction: DW_TAG_subprogram DW_CHILDREN_yes [NAME, RANGES, EXTERNAL, PROTOTYPED];
    SplitFunction: DW_TAG_subprogram DW_CHILDREN_yes [NAME, RANGES, EXTERNAL, PROTOTYPED, TYPE];
    Callee: DW_TAG_subprogram DW_CHILDREN_no [NAME, EXTERNAL, INLINE];
    InlinedCall: DW_TAG_inlined_subroutine DW_CHILDREN_yes [CALL, RANGES];
    Block: DW_TAG_lexical_block DW_CHILDREN_yes [RANGES];
    Parameter: DW_TAG_formal_parameter DW_CHILDREN_no [NAME, TYPE, PLACE];
    MovingParameter: DW_TAG_formal_parameter DW_CHILDREN_no [NAME, TYPE, PLACES];
    Local: DW_TAG_variable DW_CHILDREN_no [NAME, TYPE, PLACE];
    MovingLocal: DW_TAG_variable DW_CHILDREN_no [NAME, TYPE, PLACES];
    BaseType: DW_TAG_base_type DW_CHILDREN_no [NAME, ENCODING, SIZE];
    VoidPointer: DW_TAG_pointer_type DW_CHILDREN_no [SIZE];
    Pointer: DW_TAG_pointer_type DW_CHILDREN_no [SIZE, TYPE];
    Alias: DW_TAG_typedef DW_CHILDREN_no [NAME, TYPE];
    Struct: DW_TAG_structure_type DW_CHILDREN_yes [NAME, SIZE];
    Union: DW_TAG_union_type DW_CHILDREN_yes [NAME, SIZE];
    Field: DW_TAG_member DW_CHILDREN_no [NAME, TYPE, OFFSET];
    Array: DW_TAG_array_type DW_CHILDREN_yes [TYPE];
    Dimension: DW_TAG_subrange_type DW_CHILDREN_no [COUNT];
    Enum: DW_TAG_enumeration_type DW_CHILDREN_yes [NAME, SIZE, TYPE];
    SignedValue: DW_TAG_enumerator DW_CHILDREN_no [NAME, SIGNED];
    UnsignedValue: DW_TAG_enumerator DW_CHILDREN_no [NAME, UNSIGNED];
}

/// The abbreviations that a unit has used, a bit for each.
#[derive(Default)]
pub(super) struct Used(u32);

const _: () = assert!(TABLE.len() <= u32::BITS as usize);

impl Used {
    /// The number that starts an entry of this kind.
    pub(super) fn number(&mut self, entry: DieKind) -> u8 {
        self.0 |= 1 << entry as u8;
        entry as u8 + 1
    }

    pub(super) fn write(&self, output: &mut Vec<u8>) {
        let used = (0..).zip(TABLE).filter(|(index, _)| self.0 >> index & 1 != 0);
        // Every number here is below 128, so its LEB128 form is the byte itself.
        for (index, (tag, children, attributes)) in used {
            output.extend_from_slice(&[index + 1, tag.0 as u8, children.0]);
            for (attribute, form) in attributes.iter().copied().flatten() {
                output.extend_from_slice(&[attribute.0 as u8, form.0 as u8]);
            }
            output.extend_from_slice(&[0, 0]);
        }
        output.push(0);
    }
}
