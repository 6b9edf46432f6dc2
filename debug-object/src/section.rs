//! The DWARF sections that can be merged by putting them end to end.
//!
//! Most DWARF sections are a series of independent units. Indexes such as `.debug_names` and
//! `.gdb_index` are not: a debugger trusts them to cover the whole file, so they are dropped.

use std::fmt;

macro_rules! dwarf_sections {
    ($($variant:ident $name:literal,)*) => {
        /// A DWARF section that a debug object keeps.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DwarfSection {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DwarfSection {
            /// Every section, in order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The section's name in an ELF file.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

// A section's position is its number in the encoding, so new ones go at the end.
dwarf_sections! {
    Info ".debug_info",
    Types ".debug_types",
    Abbrev ".debug_abbrev",
    Str ".debug_str",
    Line ".debug_line",
    LineStr ".debug_line_str",
    StrOffsets ".debug_str_offsets",
    Addr ".debug_addr",
    Ranges ".debug_ranges",
    RngLists ".debug_rnglists",
    Loc ".debug_loc",
    LocLists ".debug_loclists",
    Aranges ".debug_aranges",
    Frame ".debug_frame",
    Macro ".debug_macro",
    MacInfo ".debug_macinfo",
    GnuPubNames ".debug_gnu_pubnames",
    GnuPubTypes ".debug_gnu_pubtypes",
}

impl DwarfSection {
    /// The section with this ELF name, or `None` for one that is not worth keeping.
    /// `.zdebug_info` is a compressed `.debug_info`.
    pub fn from_stored_name(name: &[u8]) -> Option<Self> {
        let stem = name.strip_prefix(b".z").or_else(|| name.strip_prefix(b"."))?;
        let stem = stem.starts_with(b"debug_").then_some(stem)?;
        Self::ALL.iter().copied().find(|section| &section.name().as_bytes()[1..] == stem)
    }

    /// Whether it only repeats names from the units, for a linker to build an index from.
    pub(crate) fn is_index(self) -> bool {
        matches!(self, Self::GnuPubNames | Self::GnuPubTypes)
    }
}

impl fmt::Display for DwarfSection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// A run of bytes that merging puts end to end with its like from other objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stream {
    /// The symbols' names, each ending in a zero byte.
    Names,
    /// ELF symbols. ELF wants all local ones first, so they are a stream of their own.
    LocalSymbols,
    GlobalSymbols,
    Dwarf(DwarfSection),
}

impl Stream {
    const OTHERS: [Self; 3] = [Self::Names, Self::LocalSymbols, Self::GlobalSymbols];
    pub(crate) const COUNT: usize = Self::OTHERS.len() + DwarfSection::ALL.len();

    /// Every stream, in the order of [`Self::index`].
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::OTHERS.into_iter().chain(DwarfSection::ALL.iter().copied().map(Self::Dwarf))
    }

    pub(crate) fn index(self) -> usize {
        match self {
            Self::Names => 0,
            Self::LocalSymbols => 1,
            Self::GlobalSymbols => 2,
            Self::Dwarf(section) => Self::OTHERS.len() + section as usize,
        }
    }

    pub(crate) fn holds_symbols(self) -> bool {
        matches!(self, Self::LocalSymbols | Self::GlobalSymbols)
    }
}

/// A size or an offset for each stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct PerStream([u32; Stream::COUNT]);

impl std::ops::Index<Stream> for PerStream {
    type Output = u32;

    fn index(&self, stream: Stream) -> &u32 {
        &self.0[stream.index()]
    }
}

impl std::ops::IndexMut<Stream> for PerStream {
    fn index_mut(&mut self, stream: Stream) -> &mut u32 {
        &mut self.0[stream.index()]
    }
}
