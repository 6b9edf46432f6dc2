//! One entry of an object's symbol table, and the indices that it holds.

use object::elf;

/// An index into an object's sections. Names are not unique.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SectionId(pub u32);

/// An index into a link's names that are not local to one object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub kind: elf::SymbolType,
    pub binding: Binding,
    /// Hidden or internal: not for other namespaces.
    pub hidden: bool,
    pub site: Site,
    pub size: u64,
    /// Filled in by symbol resolution, for all but locals.
    pub global: Option<GlobalId>,
}

impl Symbol<'_> {
    /// Whether its bytes include that place of its object.
    pub fn covers(&self, section: SectionId, offset: u64) -> bool {
        matches!(self.site, Site::Section { section: home, offset: start }
            if home == section && offset.wrapping_sub(start) < self.size)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
}

/// Where an object says that a symbol is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Site {
    Undefined,
    Absolute(u64),
    Common { align: u64 },
    Section { section: SectionId, offset: u64 },
}
