//! DWARF's call sites, which optimising compilers write so that tail calls can be followed.

use std::ops::Range;

use gimli::{AttributeValue, Dwarf, UnitOffset, UnitSectionOffset, constants as dw};

use super::{Entry, Slice, Unit};
use crate::Address;
use crate::ranges::IntervalIndex;

/// The function that a direct call goes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Callee {
    /// A private one in the same file.
    At(Address),
    /// An external one, by its symbol. The linker or the loader has chosen the definition.
    Named(String),
}

/// A jump to another function, which takes over the frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TailCall {
    /// A byte of the jump.
    pub inside: Address,
    /// What follows the jump, if the compiler says.
    pub after: Option<Address>,
    /// Where it goes.
    pub callee: Callee,
}

/// The functions of one unit, by their code.
pub(super) type Functions = IntervalIndex<UnitOffset>;

pub(super) fn functions(unit: Unit) -> gimli::Result<Functions> {
    let (mut functions, mut entries) = (Vec::new(), unit.entries_raw(None)?);
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let attributes = abbreviation.attributes();
        entries.skip_attributes(attributes)?;
        if abbreviation.tag() == dw::DW_TAG_subprogram
            && attributes.iter().any(|it| [dw::DW_AT_low_pc, dw::DW_AT_ranges].contains(&it.name()))
        {
            functions.extend(code(unit, &unit.entry(offset)?).map(|range| (range, offset)));
        }
    }
    Ok(functions.into_iter().collect())
}

/// A function that has code.
pub(super) struct Function<'a, 'data> {
    pub(super) unit: Unit<'a, 'data>,
    pub(super) offset: UnitOffset,
}

impl<'data> Function<'_, 'data> {
    pub(super) fn start(&self) -> Option<Address> {
        Some(code(self.unit, &self.unit.entry(self.offset).ok()?).next()?.start)
    }

    pub(super) fn callee(&self, return_address: Address) -> Option<Callee> {
        let call = self.call_sites(|site| self.after(site) == Some(return_address))?.pop()?;
        self.target(&call)
    }

    /// `None` unless all are listed, and each goes to a known function.
    pub(super) fn tail_calls(&self) -> Option<Vec<TailCall>> {
        const ALL_ARE_LISTED: [gimli::DwAt; 4] = [
            dw::DW_AT_call_all_calls,
            dw::DW_AT_call_all_tail_calls,
            dw::DW_AT_GNU_all_call_sites,
            dw::DW_AT_GNU_all_tail_call_sites,
        ];
        let function = self.unit.entry(self.offset).ok()?;
        if !ALL_ARE_LISTED.iter().any(|&flag| function.has_attr(flag)) {
            return None;
        }
        let is_tail = |site: &Entry<'_>| {
            site.has_attr(dw::DW_AT_call_tail_call) || site.has_attr(dw::DW_AT_GNU_tail_call)
        };
        let describe = |site: &Entry<'data>| {
            let after = self.after(site);
            let inside = self.address(site, dw::DW_AT_call_pc).or(after.map(|after| after - 1))?;
            Some(TailCall { inside, after, callee: self.target(site)? })
        };
        self.call_sites(is_tail)?.iter().map(describe).collect()
    }

    /// Those of inlined code count, and those of nested functions do not.
    fn call_sites(&self, is_wanted: impl Fn(&Entry<'data>) -> bool) -> Option<Vec<Entry<'data>>> {
        let (mut sites, mut entries) = (Vec::new(), self.unit.entries_at_offset(self.offset).ok()?);
        let depth = entries.next_dfs().ok()??.depth();
        let mut nested_depth = None;
        while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > depth) {
            nested_depth.take_if(|nested_depth| entry.depth() <= *nested_depth);
            match entry.tag() {
                _ if nested_depth.is_some() => {}
                dw::DW_TAG_subprogram => nested_depth = Some(entry.depth()),
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site if is_wanted(entry) => {
                    sites.push(entry.clone());
                }
                _ => {}
            }
        }
        Some(sites)
    }

    fn address(&self, site: &Entry<'data>, name: gimli::DwAt) -> Option<Address> {
        self.unit.attr_address(site.attr_value(name)?).ok()?.map(Address)
    }

    fn after(&self, site: &Entry<'data>) -> Option<Address> {
        self.address(site, dw::DW_AT_call_return_pc)
            .or_else(|| self.address(site, dw::DW_AT_low_pc))
    }

    fn target(&self, site: &Entry<'data>) -> Option<Callee> {
        let origins = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
        match origins.iter().find_map(|&name| site.attr_value(name))? {
            AttributeValue::UnitRef(offset) => callee_at(self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => callee_in(self.unit.dwarf, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => callee_in(self.unit.dwarf.sup()?, offset.0),
            _ => None,
        }
    }
}

/// The first range is where the function is entered.
fn code<'data>(
    unit: Unit<'_, 'data>,
    function: &Entry<'data>,
) -> impl Iterator<Item = Range<Address>> + use<'data> {
    let ranges = unit.die_ranges(function).into_iter().flatten().map_while(Result::ok);
    // A linker leaves the code that it has discarded at zero.
    ranges.filter(|range| range.begin != 0).map(|range| Address(range.begin)..Address(range.end))
}

fn callee_in(dwarf: &Dwarf<Slice<'_>>, offset: usize) -> Option<Callee> {
    let mut headers = dwarf.units().map_while(Result::ok);
    let (offset, header) = headers
        .find_map(|header| Some((UnitSectionOffset(offset).to_unit_offset(&header)?, header)))?;
    callee_at(dwarf.unit(header).ok()?.unit_ref(dwarf), offset)
}

/// A private definition with no code gives `None`, since it may stand for any of the compiler's clones.
fn callee_at(unit: Unit, offset: UnitOffset) -> Option<Callee> {
    let function = unit.entry(offset).ok()?;
    let start = code(unit, &function).next().map(|range| range.start);
    let declaration = match function.attr_value(dw::DW_AT_specification) {
        Some(AttributeValue::UnitRef(offset)) => unit.entry(offset).ok()?,
        _ => function.clone(),
    };
    // What has been inlined, and so has an abstract origin, cannot have been overridden.
    let can_be_overridden = start.is_some() && declaration.has_attr(dw::DW_AT_external);
    if !can_be_overridden && !function.has_attr(dw::DW_AT_declaration) {
        return start.map(Callee::At);
    }
    let names = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];
    let name =
        names.iter().find_map(|&it| function.attr_value(it).or(declaration.attr_value(it)))?;
    Some(Callee::Named(unit.attr_string(name).ok()?.to_string().ok()?.into()))
}
