//! `.debug_ranges` and `.debug_loc`: the code that a scope covers, and where a variable is in each
//! range. Addresses in both count from the unit's base.

use std::ops::Range;

use super::code::{Code, Offsets};
use super::location::Location;
use crate::Address;
use crate::debug_object::ObjectWriter;
use crate::section::{DwarfSection, Stream};

const END_OF_LIST: [u8; 16] = [0; 16];

pub(super) struct Lists<'a> {
    code: &'a Code,
    ranges: Vec<u8>,
    locations: Vec<u8>,
}

impl<'a> Lists<'a> {
    pub(super) fn new(code: &'a Code) -> Self {
        Self { code, ranges: Vec::new(), locations: Vec::new() }
    }

    /// The unit's base address. The first of several parts need not be the lowest.
    pub(super) fn base(&self) -> Address {
        if self.code.is_split() { Address(0) } else { self.code.first.start }
    }

    /// Adds a list of ranges, and returns its offset.
    pub(super) fn ranges(&mut self, ranges: &[Offsets]) -> u32 {
        let (start, base) = (self.ranges.len(), self.base());
        for addresses in ranges.iter().flat_map(|offsets| self.code.addresses(offsets.clone())) {
            write_range(&mut self.ranges, addresses, base);
        }
        self.ranges.extend_from_slice(&END_OF_LIST);
        start as u32
    }

    /// Adds a list of locations, and returns its offset.
    pub(super) fn locations(&mut self, stays: Vec<(Offsets, Location)>) -> u32 {
        let (start, base) = (self.locations.len(), self.base());
        for (offsets, at) in stays {
            for addresses in self.code.addresses(offsets) {
                write_range(&mut self.locations, addresses, base);
                at.write_counted(&mut self.locations, 2);
            }
        }
        self.locations.extend_from_slice(&END_OF_LIST);
        start as u32
    }

    pub(super) fn add_to(self, out: &mut ObjectWriter) {
        for (section, bytes) in
            [(DwarfSection::Ranges, self.ranges), (DwarfSection::Loc, self.locations)]
        {
            out.buffer.extend_from_slice(&bytes);
            out.end_stream(Stream::Dwarf(section));
        }
    }
}

fn write_range(output: &mut Vec<u8>, addresses: Range<Address>, base: Address) {
    output.extend_from_slice(&(addresses.start.0 - base.0).to_le_bytes());
    output.extend_from_slice(&(addresses.end.0 - base.0).to_le_bytes());
}
