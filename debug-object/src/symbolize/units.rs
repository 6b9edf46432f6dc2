//! DWARF whose units are parsed only as they are needed.
//!
//! addr2line starts by parsing the head of every unit, of which the C library has four thousand. So
//! where `.debug_aranges` names the unit for an address, it is given that one alone.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use addr2line::Context;
use gimli::{DebugAranges, DebugInfo, DebugInfoOffset, Dwarf, LittleEndian, Section};

use super::Slice;
use super::calls::{self, Function, Functions};
use crate::Address;
use crate::ranges::IntervalIndex;

/// Less DWARF than this is parsed whole.
const SMALL: usize = 256 << 10;

pub(super) struct Units<'a> {
    dwarf: Dwarf<Slice<'a>>,
    whole: OnceCell<Option<Context<Slice<'a>>>>,
    places: IntervalIndex<DebugInfoOffset>,
    /// `None` for a unit that cannot be read alone.
    parsed: RefCell<HashMap<DebugInfoOffset, Option<Context<Slice<'a>>>>>,
    /// By where the unit's bytes are, since each unit that is read alone has the offset zero.
    functions: RefCell<HashMap<usize, Option<Functions>>>,
}

impl<'a> Units<'a> {
    pub(super) fn new(dwarf: Dwarf<Slice<'a>>) -> Self {
        let (mut places, mut headers) = (Vec::new(), dwarf.debug_aranges.headers());
        while dwarf.debug_info.reader().len() > SMALL
            && let Ok(Some(header)) = headers.next()
        {
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                let range = Address(entry.range().begin)..Address(entry.range().end);
                // A linker leaves the code that it has discarded at zero.
                places.extend(
                    (range.start != Address::NULL).then_some((range, header.debug_info_offset())),
                );
            }
        }
        let (whole, parsed, functions) = Default::default();
        Self { dwarf, whole, places: places.into_iter().collect(), parsed, functions }
    }

    pub(super) fn whole(&self) -> Option<&Context<Slice<'a>>> {
        self.whole.get_or_init(|| Context::from_dwarf(self.copy()).ok()).as_ref()
    }

    /// Calls `read` with DWARF that has all there is to know of `address`.
    pub(super) fn at<T>(
        &self,
        address: Address,
        read: impl FnOnce(&Context<Slice<'a>>) -> T,
    ) -> Option<T> {
        let mut parsed = self.parsed.borrow_mut();
        let unit = self.places.overlapping(address..address + 1).next();
        let alone =
            unit.and_then(|&unit| parsed.entry(unit).or_insert_with(|| self.alone(unit)).as_ref());
        alone.or_else(|| self.whole()).map(read)
    }

    /// Calls `read` with the function that has `address`.
    pub(super) fn in_function<T>(
        &self,
        address: Address,
        read: impl FnOnce(Function<'_, 'a>) -> Option<T>,
    ) -> Option<T> {
        // addr2line looks at the range from the address to the next, which must not wrap.
        let byte = address..Address(address.0.checked_add(1)?);
        self.at(address, |context| {
            let unit = context.find_dwarf_and_unit(address.0).skip_all_loads()?;
            let key = unit.dwarf.debug_info.reader().as_ptr().addr() + unit.header.offset().0;
            let mut all = self.functions.borrow_mut();
            let functions = all.entry(key).or_insert_with(|| calls::functions(unit).ok());
            let offset = *functions.as_ref()?.overlapping(byte).next()?;
            read(Function { unit, offset })
        })?
    }

    fn alone(&self, offset: DebugInfoOffset) -> Option<Context<Slice<'a>>> {
        let header = self.dwarf.debug_info.header_from_offset(offset).ok()?;
        let abbreviations = self.dwarf.abbreviations(&header).ok()?;
        let mut entries = header.entries_raw(&abbreviations, None).ok()?;
        while !entries.is_empty() {
            let attributes =
                entries.read_abbreviation().ok()?.map_or(&[][..], |it| it.attributes());
            // Such an offset counts from the start of the section.
            if attributes.iter().any(|it| it.form() == gimli::DW_FORM_ref_addr) {
                return None;
            }
            entries.skip_attributes(attributes).ok()?;
        }
        let unit = self
            .dwarf
            .debug_info
            .reader()
            .slice()
            .get(offset.0..)?
            .get(..header.length_including_self())?;
        let mut dwarf = self.copy();
        (dwarf.debug_info, dwarf.debug_aranges) =
            (DebugInfo::new(unit, LittleEndian), DebugAranges::default());
        Context::from_dwarf(dwarf).ok()
    }

    fn copy(&self) -> Dwarf<Slice<'a>> {
        let Dwarf {
            debug_abbrev,
            debug_addr,
            debug_aranges,
            debug_info,
            debug_line,
            debug_line_str,
            debug_str,
            debug_str_offsets,
            ranges,
            ..
        } = self.dwarf;
        let sup = self.dwarf.sup.clone();
        Dwarf {
            debug_abbrev,
            debug_addr,
            debug_aranges,
            debug_info,
            debug_line,
            debug_line_str,
            debug_str,
            debug_str_offsets,
            ranges,
            sup,
            ..Dwarf::default()
        }
    }
}
