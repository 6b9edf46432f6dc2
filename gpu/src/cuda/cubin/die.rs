//! DWARF's tree of entries, read so that damage gives `None`.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, UnitOffset, constants as dw};

pub(crate) type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// Real chains of `DW_AT_abstract_origin` and of qualified types are short; a damaged one may loop.
const MAX_CHAIN: usize = 32;

pub(crate) struct Info<'a> {
    dwarf: gimli::Dwarf<Slice<'a>>,
    units: Vec<gimli::Unit<Slice<'a>>>,
}

impl<'a> Info<'a> {
    pub(super) fn load(section: impl Fn(&str) -> Slice<'a>) -> Self {
        let Ok(dwarf) =
            gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(section(id.name())));
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok()).collect();
        Self { dwarf, units }
    }

    /// The entries of each unit, parents first.
    pub(crate) fn units(&'a self) -> impl Iterator<Item = impl Iterator<Item = Die<'a>>> {
        self.units.iter().map(move |unit| {
            let mut entries = unit.entries();
            let next =
                move || Some(Die { info: self, unit, entry: entries.next_dfs().ok()??.clone() });
            std::iter::from_fn(next).fuse()
        })
    }

    /// The function whose code `address` is in, however deep in namespaces.
    pub(super) fn function_at(&'a self, address: u64) -> Option<Die<'a>> {
        let mut functions = self.units().flatten().filter(|it| it.tag() == dw::DW_TAG_subprogram);
        functions.find(|function| function.covers(address) == Some(true))
    }
}

#[derive(Clone)]
pub(crate) struct Die<'a> {
    info: &'a Info<'a>,
    unit: &'a gimli::Unit<Slice<'a>>,
    entry: gimli::DebuggingInformationEntry<Slice<'a>>,
}

impl<'a> Die<'a> {
    /// As it is stored, with no regard for what it is an instance of.
    pub(crate) fn raw(&self) -> &gimli::DebuggingInformationEntry<Slice<'a>> {
        &self.entry
    }

    /// Where in `.debug_info` an entry of the same unit is.
    pub(crate) fn position(&self, offset: UnitOffset) -> usize {
        self.unit.header.offset().0.wrapping_add(offset.0)
    }

    pub(crate) fn string(&self, value: AttributeValue<Slice<'a>>) -> Option<&'a [u8]> {
        Some(self.info.dwarf.attr_string(self.unit, value).ok()?.slice())
    }

    pub(crate) fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub(super) fn children(&self) -> Vec<Self> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.entry.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                found.push(Self { entry: child.entry().clone(), ..*self });
            }
        }
        found
    }

    /// The entry that has the attribute: this one, or the one that it is an instance of.
    fn holder(&self, name: DwAt) -> Option<Self> {
        let origins = std::iter::successors(Some(self.clone()), |it| {
            it.own_reference(dw::DW_AT_abstract_origin)
        });
        origins.take(MAX_CHAIN).find(|it| it.entry.attr(name).is_some())
    }

    pub(crate) fn attribute(&self, name: DwAt) -> Option<AttributeValue<Slice<'a>>> {
        self.holder(name)?.entry.attr_value(name)
    }

    /// A constant, as it is stored.
    pub(crate) fn number(&self, name: DwAt) -> Option<u64> {
        let value = self.holder(name)?.entry.attr(name)?.raw_value();
        value.udata_value().or_else(|| value.sdata_value().map(i64::cast_unsigned))
    }

    pub(crate) fn name(&self) -> Option<String> {
        let holder = self.holder(dw::DW_AT_name)?;
        let name =
            self.info.dwarf.attr_string(holder.unit, holder.entry.attr_value(dw::DW_AT_name)?);
        Some(name.ok()?.to_string_lossy().into_owned())
    }

    fn own_reference(&self, name: DwAt) -> Option<Self> {
        let (unit, offset): (_, UnitOffset) = match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => (self.unit, offset),
            AttributeValue::DebugInfoRef(offset) => self
                .info
                .units
                .iter()
                .find_map(|unit| Some((unit, offset.to_unit_offset(unit)?)))?,
            _ => return None,
        };
        Some(Self { info: self.info, unit, entry: unit.entry(offset).ok()? })
    }

    /// Its type, without `const`, `typedef` and the like.
    pub(crate) fn plain_type(&self) -> Option<Self> {
        const WRAPPERS: [DwTag; 4] = [
            dw::DW_TAG_typedef,
            dw::DW_TAG_const_type,
            dw::DW_TAG_volatile_type,
            dw::DW_TAG_restrict_type,
        ];
        let next = |die: &Self| die.holder(dw::DW_AT_type)?.own_reference(dw::DW_AT_type);
        std::iter::successors(next(self), next)
            .take(MAX_CHAIN)
            .find(|it| !WRAPPERS.contains(&it.tag()))
    }

    pub(crate) fn code(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.info.dwarf.die_ranges(self.unit, &self.entry) else {
            return Vec::new();
        };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }

    /// `None` if it has no code of its own.
    pub(super) fn covers(&self, address: u64) -> Option<bool> {
        self.code().iter().map(|range| range.contains(&address)).max()
    }

    /// The expressions that say where a variable is, each with its code unless it holds everywhere.
    pub(crate) fn locations(&self) -> Vec<(Option<Range<u64>>, Slice<'a>)> {
        let Some(value) = self.entry.attr_value(dw::DW_AT_location) else { return Vec::new() };
        if let Some(expression) = value.exprloc_value() {
            return vec![(None, expression.0)];
        }
        let Ok(Some(mut list)) = self.info.dwarf.attr_locations(self.unit, value) else {
            return Vec::new();
        };
        let entries = std::iter::from_fn(|| list.next().ok()?);
        entries.map(|it| (Some(it.range.begin..it.range.end), it.data.0)).collect()
    }

    pub(crate) fn encoding(&self) -> gimli::Encoding {
        self.unit.encoding()
    }
}
