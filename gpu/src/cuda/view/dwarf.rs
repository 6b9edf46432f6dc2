//! Copying a cubin's DWARF entry by entry, with locations that a stock debugger can follow.

use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue as Value, constants as dw};
use jitscope_debug_object::Address;
use jitscope_debug_object::linked::{Builder, DwarfSection};

use super::expression::Translator;
use super::indices::add_indices;
use super::writer::DwarfWriter;
use crate::cuda::cubin::{Cubin, Die, Slice, size_of_type};
use crate::input::{Budget, ReadError};

/// gdb finds the end of a prologue by the line table only if the producer's name starts so.
/// Otherwise it looks for the instructions of its own CPU.
const PRODUCER: &[u8] = b"clang or nvcc, rewritten by jitscope";

/// A function whose start is not wanted seems to have no code.
pub(super) fn copy_dwarf(
    cubin: &Cubin,
    is_wanted: &dyn Fn(Address) -> bool,
    translator: &mut Translator,
    budget: &mut Budget,
    into: &mut Builder,
) -> Result<(), ReadError> {
    let (info, mut out) = (cubin.info(), DwarfWriter::default());
    for entries in info.units() {
        let start = out.begin_unit();
        // For each entry that is open, the code of the function that it is in.
        let mut open: Vec<Rc<[Range<u64>]>> = Vec::new();
        for entry in entries.take_while(|entry| entry.raw().depth() >= 0) {
            let raw = entry.raw();
            out.close(open.drain(open.len().min(raw.depth() as usize)..).count());
            let is_function = entry.tag() == dw::DW_TAG_subprogram;
            let code = if is_function {
                entry.code().into()
            } else {
                open.last().cloned().unwrap_or_default()
            };
            let is_present = code.first().is_none_or(|range| is_wanted(Address(range.start)));
            let location = is_present
                .then(|| translator.location(cubin, &entry, &code, budget))
                .transpose()?;
            let before = out.size();
            out.entry(entry.position(raw.offset()), entry.tag(), raw.has_children(), |out| {
                copy_attributes(out, &entry, is_present);
                if is_function && is_present && !code.is_empty() {
                    out.block(dw::DW_AT_frame_base, dw::DW_FORM_exprloc, &translator.frame_base());
                }
                location.into_iter().for_each(|location| out.location(location));
            });
            budget.spend((out.size() - before) as u64)?;
            open.extend(raw.has_children().then_some(code));
        }
        out.close(open.len());
        out.end_unit(start);
    }
    add_indices(&mut out, translator);
    out.finish(into);
    into.dwarf(DwarfSection::Line, cubin.plain_lines(is_wanted), Vec::new());
    Ok(())
}

fn copy_attributes(out: &mut DwarfWriter, entry: &Die, has_code: bool) {
    let is_unit = entry.raw().depth() == 0;
    if is_unit {
        // The lists then hold whole addresses.
        out.attribute(dw::DW_AT_low_pc, dw::DW_FORM_addr, &[0; 8]);
        out.string(dw::DW_AT_producer, PRODUCER);
    }
    for attribute in entry.raw().attrs() {
        match attribute.name() {
            dw::DW_AT_low_pc | dw::DW_AT_high_pc | dw::DW_AT_ranges if is_unit || !has_code => {}
            dw::DW_AT_type if returns_aggregate(entry) => {}
            dw::DW_AT_location
            | dw::DW_AT_frame_base
            | dw::DW_AT_address_class
            | dw::DW_AT_producer
            | dw::DW_AT_sibling => {}
            _ => copy(out, entry, attribute),
        }
    }
}

/// `finish` would look for such a value by the rules of the debugger's own CPU, and show a wrong one.
fn returns_aggregate(entry: &Die) -> bool {
    let is_aggregate = |of: Die| {
        [dw::DW_TAG_structure_type, dw::DW_TAG_class_type, dw::DW_TAG_union_type]
            .contains(&of.tag())
            || size_of_type(&of).is_some_and(|size| size > 8)
    };
    entry.tag() == dw::DW_TAG_subprogram && entry.plain_type().is_some_and(is_aggregate)
}

/// An attribute of a kind that compilers for the GPU do not write is left out.
fn copy<'a>(out: &mut DwarfWriter, entry: &Die<'a>, attribute: &gimli::Attribute<Slice<'a>>) {
    let name = attribute.name();
    match (attribute.value(), attribute.raw_value()) {
        (Value::DebugLineRef(offset), _) => out.pointer(name, DwarfSection::Line, offset.0),
        (Value::RangeListsRef(_), _) => out.ranges(name, entry.code()),
        (Value::Exprloc(expression), _) => out.block(name, dw::DW_FORM_exprloc, &expression.0),
        (_, Value::Block(bytes)) => out.block(name, dw::DW_FORM_block, &bytes),
        (_, Value::UnitRef(offset)) => out.link(name, entry.position(offset)),
        (_, Value::DebugInfoRef(offset)) => out.link(name, offset.0),
        (_, Value::Addr(it)) => out.attribute(name, dw::DW_FORM_addr, &it.to_le_bytes()),
        (_, Value::Flag(it)) => out.attribute(name, dw::DW_FORM_flag, &[it.into()]),
        (_, Value::Data1(it)) => out.attribute(name, dw::DW_FORM_data1, &[it]),
        (_, Value::Data2(it)) => out.attribute(name, dw::DW_FORM_data2, &it.to_le_bytes()),
        (_, Value::Data4(it)) => out.attribute(name, dw::DW_FORM_data4, &it.to_le_bytes()),
        (_, Value::Data8(it) | Value::Udata(it)) => {
            out.attribute(name, dw::DW_FORM_data8, &it.to_le_bytes())
        }
        (_, Value::Sdata(it)) => out.attribute(name, dw::DW_FORM_data8, &it.to_le_bytes()),
        (_, other) => entry.string(other).into_iter().for_each(|text| out.string(name, text)),
    }
}
