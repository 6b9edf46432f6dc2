//! Copying a cubin's DWARF entry by entry, with locations that a stock debugger can follow.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{AttributeValue as Value, DwAt, DwForm, constants as dw};
use jitscope_debug_object::linked::{Builder, DwarfSection, Reference};

use super::expression::{Location, Translator, leb128, padded};
use crate::cuda_core::cubin::{Cubin, Die, Slice};
use crate::input::{Budget, ReadError};

const VERSION: u16 = 4;
/// An entry's code is filled in last, and lldb cannot skip a padded one. From here they need it all.
const FIRST_CODE: u32 = 1 << 14;
const CODE_SIZE: usize = 3;

#[derive(Default)]
struct DwarfCopier {
    info: Vec<u8>,
    references: Vec<Reference>,
    ranges: Vec<u8>,
    locations: Vec<u8>,
    abbreviations: Vec<u8>,
    codes: HashMap<Vec<u8>, u32>,
    /// The abbreviation of the entry that is being written.
    shape: Vec<u8>,
    /// Where each entry has gone, and the fields that refer to one.
    moved: HashMap<usize, u32>,
    links: Vec<(usize, usize)>,
}

pub(super) fn copy_dwarf(
    cubin: &Cubin,
    translator: &mut Translator,
    budget: &mut Budget,
    into: &mut Builder,
) -> Result<(), ReadError> {
    let (info, mut out) = (cubin.info(), DwarfCopier::default());
    for entries in info.units() {
        let start = out.info.len();
        out.info.extend([0; 4].into_iter().chain(VERSION.to_le_bytes()));
        out.offset(DwarfSection::Abbrev, 0);
        out.info.push(size_of::<u64>() as u8);
        // For each entry that is open, the code of the function that it is in.
        let mut open: Vec<std::rc::Rc<[Range<u64>]>> = Vec::new();
        for entry in entries.take_while(|entry| entry.raw().depth() >= 0) {
            out.close(open.drain(open.len().min(entry.raw().depth() as usize)..).count());
            let is_function = entry.tag() == dw::DW_TAG_subprogram;
            let code = if is_function {
                entry.code().into()
            } else {
                open.last().cloned().unwrap_or_default()
            };
            let before = out.info.len() + out.ranges.len();
            let location = translator.location(cubin, &entry, &code, budget)?;
            out.entry(
                &entry,
                location,
                (is_function && !code.is_empty()).then(|| translator.frame_base()),
            );
            budget.spend((out.info.len() + out.ranges.len() - before) as u64)?;
            open.extend(entry.raw().has_children().then_some(code));
        }
        out.close(open.len());
        out.patch(start, &((out.info.len() - start - 4) as u32).to_le_bytes());
    }
    for (field, target) in std::mem::take(&mut out.links) {
        out.patch(field, &out.moved.get(&target).copied().unwrap_or(0).to_le_bytes());
    }
    out.abbreviations.push(0);
    into.dwarf(DwarfSection::Info, out.info, out.references)
        .dwarf(DwarfSection::Abbrev, out.abbreviations, Vec::new())
        .dwarf(DwarfSection::Line, cubin.plain_lines(), Vec::new())
        .dwarf(DwarfSection::Ranges, out.ranges, Vec::new())
        .dwarf(DwarfSection::Loc, out.locations, Vec::new());
    Ok(())
}

impl DwarfCopier {
    fn close(&mut self, entries: usize) {
        self.info.extend(std::iter::repeat_n(0, entries));
    }

    fn patch(&mut self, at: usize, bytes: &[u8]) {
        self.info[at..at + bytes.len()].copy_from_slice(bytes);
    }

    fn entry(&mut self, entry: &Die, location: Location, frame_base: Option<Vec<u8>>) {
        let (raw, start) = (entry.raw(), self.info.len());
        self.moved.insert(entry.position(raw.offset()), start as u32);
        self.info.extend([0; CODE_SIZE]);
        self.shape
            .extend(leb128(entry.tag().0.into()).into_iter().chain([raw.has_children().into()]));
        let is_unit = raw.depth() == 0;
        if is_unit {
            // The lists then hold whole addresses.
            self.attribute(dw::DW_AT_low_pc, dw::DW_FORM_addr, &[0; 8]);
        }
        for attribute in raw.attrs() {
            match attribute.name() {
                dw::DW_AT_low_pc | dw::DW_AT_high_pc | dw::DW_AT_ranges if is_unit => {}
                dw::DW_AT_location
                | dw::DW_AT_frame_base
                | dw::DW_AT_address_class
                | dw::DW_AT_sibling => {}
                _ => self.copy(entry, attribute),
            }
        }
        frame_base.iter().for_each(|it| self.block(dw::DW_AT_frame_base, dw::DW_FORM_exprloc, it));
        self.location(location);

        let (shape, next) = (std::mem::take(&mut self.shape), FIRST_CODE + self.codes.len() as u32);
        let code = *self.codes.entry(shape).or_insert_with_key(|shape| {
            self.abbreviations.extend([&leb128(next), &shape[..], &[0, 0]].concat());
            next
        });
        self.patch(start, &padded::<CODE_SIZE>(code));
    }

    /// An attribute of a kind that compilers for the GPU do not write is left out.
    fn copy<'a>(&mut self, entry: &Die<'a>, attribute: &gimli::Attribute<Slice<'a>>) {
        let name = attribute.name();
        match (attribute.value(), attribute.raw_value()) {
            (Value::DebugLineRef(offset), _) => self.pointer(name, DwarfSection::Line, offset.0),
            (Value::RangeListsRef(_), _) => {
                self.pointer(name, DwarfSection::Ranges, self.ranges.len());
                let bounds = entry.code().into_iter().flat_map(|range| [range.start, range.end]);
                self.ranges.extend(bounds.chain([0, 0]).flat_map(u64::to_le_bytes));
            }
            (Value::Exprloc(expression), _) => self.block(name, dw::DW_FORM_exprloc, &expression.0),
            (_, Value::Block(bytes)) => self.block(name, dw::DW_FORM_block, &bytes),
            (_, Value::UnitRef(offset)) => self.link(name, entry.position(offset)),
            (_, Value::DebugInfoRef(offset)) => self.link(name, offset.0),
            (_, Value::Addr(it)) => self.attribute(name, dw::DW_FORM_addr, &it.to_le_bytes()),
            (_, Value::Flag(it)) => self.attribute(name, dw::DW_FORM_flag, &[it.into()]),
            (_, Value::Data1(it)) => self.attribute(name, dw::DW_FORM_data1, &[it]),
            (_, Value::Data2(it)) => self.attribute(name, dw::DW_FORM_data2, &it.to_le_bytes()),
            (_, Value::Data4(it)) => self.attribute(name, dw::DW_FORM_data4, &it.to_le_bytes()),
            (_, Value::Data8(it) | Value::Udata(it)) => {
                self.attribute(name, dw::DW_FORM_data8, &it.to_le_bytes())
            }
            (_, Value::Sdata(it)) => self.attribute(name, dw::DW_FORM_data8, &it.to_le_bytes()),
            (_, other) => {
                let text = entry.string(other).map(|text| [text, &[0]].concat());
                text.iter().for_each(|text| self.attribute(name, dw::DW_FORM_string, text));
            }
        }
    }

    fn location(&mut self, location: Location) {
        match location {
            Location::Everywhere(it) => self.block(dw::DW_AT_location, dw::DW_FORM_exprloc, &it),
            Location::ByCode(list) if list.is_empty() => {}
            Location::ByCode(list) => {
                self.pointer(dw::DW_AT_location, DwarfSection::Loc, self.locations.len());
                for (code, expression) in list {
                    let Ok(length) = u16::try_from(expression.len()) else { continue };
                    self.locations
                        .extend([code.start, code.end].map(u64::to_le_bytes).as_flattened());
                    self.locations.extend(length.to_le_bytes().into_iter().chain(expression));
                }
                self.locations.extend([0; 16]);
            }
        }
    }

    fn attribute(&mut self, name: DwAt, form: DwForm, value: &[u8]) {
        self.shape.extend([name.0, form.0].map(|number| leb128(number.into())).as_flattened());
        self.info.extend(value);
    }

    fn block(&mut self, name: DwAt, form: DwForm, bytes: &[u8]) {
        self.attribute(name, form, &[&leb128(bytes.len() as u32), bytes].concat());
    }

    fn pointer(&mut self, name: DwAt, target: DwarfSection, offset: usize) {
        self.attribute(name, dw::DW_FORM_sec_offset, &[]);
        self.offset(target, offset);
    }

    /// To the entry that was at `position`.
    fn link(&mut self, name: DwAt, position: usize) {
        self.attribute(name, dw::DW_FORM_ref_addr, &[]);
        self.links.push((self.info.len(), position));
        self.offset(DwarfSection::Info, 0);
    }

    fn offset(&mut self, target: DwarfSection, offset: usize) {
        self.references.push(Reference { offset: self.info.len() as u32, width: 4, target });
        self.info.extend((offset as u32).to_le_bytes());
    }
}
