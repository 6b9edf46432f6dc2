//! `threadIdx` and its like, which no compiler describes, as variables.

use gimli::{DwAt, constants as dw};

use super::expression::Translator;
use super::map::Area;
use super::writer::DwarfWriter;

/// In the order in which the area has them.
const NAMES: [&str; 4] = ["threadIdx", "blockIdx", "blockDim", "gridDim"];
const SIZE: u8 = 12;

// The copied entries go by their offsets, so these labels are free.
const UNSIGNED: usize = usize::MAX;
const TRIPLE: usize = usize::MAX - 1;
const UNUSED: usize = usize::MAX - 2;

/// Adds a unit that defines them.
pub(super) fn add_indices(out: &mut DwarfWriter, translator: &Translator) {
    let byte = |out: &mut DwarfWriter, name: DwAt, value: u8| {
        out.attribute(name, dw::DW_FORM_data1, &[value]);
    };
    let start = out.begin_unit();
    out.entry(UNUSED, dw::DW_TAG_compile_unit, true, |out| {
        out.string(dw::DW_AT_name, b"<built-in>");
        byte(out, dw::DW_AT_language, dw::DW_LANG_C_plus_plus.0 as u8);
    });
    out.entry(UNSIGNED, dw::DW_TAG_base_type, false, |out| {
        out.string(dw::DW_AT_name, b"unsigned int");
        byte(out, dw::DW_AT_encoding, dw::DW_ATE_unsigned.0);
        byte(out, dw::DW_AT_byte_size, 4);
    });
    out.entry(TRIPLE, dw::DW_TAG_structure_type, true, |out| {
        out.string(dw::DW_AT_name, b"cuda_index");
        byte(out, dw::DW_AT_byte_size, SIZE);
    });
    for (name, offset) in [(b"x", 0), (b"y", 4), (b"z", 8)] {
        out.entry(UNUSED, dw::DW_TAG_member, false, |out| {
            out.string(dw::DW_AT_name, name);
            out.link(dw::DW_AT_type, UNSIGNED);
            byte(out, dw::DW_AT_data_member_location, offset);
        });
    }
    out.close(1);
    for (name, offset) in NAMES.iter().zip((0..).step_by(SIZE.into())) {
        out.entry(UNUSED, dw::DW_TAG_variable, false, |out| {
            out.string(dw::DW_AT_name, name.as_bytes());
            out.link(dw::DW_AT_type, TRIPLE);
            let location = translator.address_in(Area::Indices, offset);
            out.block(dw::DW_AT_location, dw::DW_FORM_exprloc, &location);
        });
    }
    out.close(1);
    out.end_unit(start);
}
