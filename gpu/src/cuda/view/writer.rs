//! Writing DWARF entries, each with an abbreviation that fits it.

use std::collections::HashMap;

use gimli::{DwAt, DwForm, DwTag, constants as dw};
use jitscope_debug_object::linked::{Builder, DwarfSection, Reference};

use super::expression::{Location, leb128, padded};

const VERSION: u16 = 4;
/// An entry's code is filled in last, and lldb cannot skip a padded one. From here they need it all.
const FIRST_CODE: u32 = 1 << 14;
const CODE_SIZE: usize = 3;

#[derive(Default)]
pub(super) struct DwarfWriter {
    info: Vec<u8>,
    references: Vec<Reference>,
    ranges: Vec<u8>,
    locations: Vec<u8>,
    abbreviations: Vec<u8>,
    codes: HashMap<Vec<u8>, u32>,
    /// The abbreviation of the entry that is being written.
    shape: Vec<u8>,
    /// Where the entry with each label is, and the fields that refer to one.
    labels: HashMap<usize, u32>,
    links: Vec<(usize, usize)>,
}

impl DwarfWriter {
    pub(super) fn size(&self) -> usize {
        self.info.len() + self.ranges.len()
    }

    /// Returns what [`Self::end_unit`] needs.
    pub(super) fn begin_unit(&mut self) -> usize {
        let start = self.info.len();
        self.info.extend([0; 4].into_iter().chain(VERSION.to_le_bytes()));
        self.offset(DwarfSection::Abbrev, 0);
        self.info.push(size_of::<u64>() as u8);
        start
    }

    pub(super) fn end_unit(&mut self, start: usize) {
        self.patch(start, &((self.info.len() - start - 4) as u32).to_le_bytes());
    }

    /// Ends the children of so many entries.
    pub(super) fn close(&mut self, entries: usize) {
        self.info.extend(std::iter::repeat_n(0, entries));
    }

    fn patch(&mut self, at: usize, bytes: &[u8]) {
        self.info[at..at + bytes.len()].copy_from_slice(bytes);
    }

    /// Others [link](Self::link) to it by its `label`.
    pub(super) fn entry(
        &mut self,
        label: usize,
        tag: DwTag,
        has_children: bool,
        attributes: impl FnOnce(&mut Self),
    ) {
        let start = self.info.len();
        self.labels.insert(label, start as u32);
        self.info.extend([0; CODE_SIZE]);
        self.shape.extend(leb128(tag.0.into()).into_iter().chain([has_children.into()]));
        attributes(self);

        let (shape, next) = (std::mem::take(&mut self.shape), FIRST_CODE + self.codes.len() as u32);
        let code = *self.codes.entry(shape).or_insert_with_key(|shape| {
            self.abbreviations.extend([&leb128(next), &shape[..], &[0, 0]].concat());
            next
        });
        self.patch(start, &padded::<CODE_SIZE>(code));
    }

    pub(super) fn string(&mut self, name: DwAt, text: &[u8]) {
        self.attribute(name, dw::DW_FORM_string, &[text, &[0]].concat());
    }

    pub(super) fn ranges(&mut self, name: DwAt, code: Vec<std::ops::Range<u64>>) {
        self.pointer(name, DwarfSection::Ranges, self.ranges.len());
        let bounds = code.into_iter().flat_map(|range| [range.start, range.end]);
        self.ranges.extend(bounds.chain([0, 0]).flat_map(u64::to_le_bytes));
    }

    pub(super) fn location(&mut self, location: Location) {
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

    pub(super) fn attribute(&mut self, name: DwAt, form: DwForm, value: &[u8]) {
        self.shape.extend([name.0, form.0].map(|number| leb128(number.into())).as_flattened());
        self.info.extend(value);
    }

    pub(super) fn block(&mut self, name: DwAt, form: DwForm, bytes: &[u8]) {
        self.attribute(name, form, &[&leb128(bytes.len() as u32), bytes].concat());
    }

    pub(super) fn pointer(&mut self, name: DwAt, target: DwarfSection, offset: usize) {
        self.attribute(name, dw::DW_FORM_sec_offset, &[]);
        self.offset(target, offset);
    }

    pub(super) fn link(&mut self, name: DwAt, label: usize) {
        self.attribute(name, dw::DW_FORM_ref_addr, &[]);
        self.links.push((self.info.len(), label));
        self.offset(DwarfSection::Info, 0);
    }

    fn offset(&mut self, target: DwarfSection, offset: usize) {
        self.references.push(Reference { offset: self.info.len() as u32, width: 4, target });
        self.info.extend((offset as u32).to_le_bytes());
    }

    pub(super) fn finish(mut self, into: &mut Builder) {
        for (field, label) in std::mem::take(&mut self.links) {
            self.patch(field, &self.labels.get(&label).copied().unwrap_or(0).to_le_bytes());
        }
        self.abbreviations.push(0);
        into.dwarf(DwarfSection::Info, self.info, self.references)
            .dwarf(DwarfSection::Abbrev, self.abbreviations, Vec::new())
            .dwarf(DwarfSection::Ranges, self.ranges, Vec::new())
            .dwarf(DwarfSection::Loc, self.locations, Vec::new());
    }
}
